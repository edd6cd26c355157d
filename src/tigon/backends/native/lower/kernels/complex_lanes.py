"""Between a vector of complex numbers and the vectors of their parts."""

from __future__ import annotations

import numpy as np

from tigon.backends.native.toolchain.ir_builder import Val
from tigon.core.dtypes import complex64, real_dtype


def parts(z: Val) -> tuple[Val, Val]:
    floats = z.bitcast(real_dtype(z.dtype))
    return floats.shuffle(range(0, floats.lanes, 2)), floats.shuffle(range(1, floats.lanes, 2))


def joined(re: Val, im: Val) -> Val:
    order = [lane + side for lane in range(re.lanes) for side in (0, re.lanes)]
    return re.shuffle(order, im).bitcast(np.promote_types(re.dtype, complex64))
