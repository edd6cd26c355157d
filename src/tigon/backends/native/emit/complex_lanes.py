"""Between a vector of complex numbers and the vectors of their parts.

Arithmetic is on the parts. A vector remembers those that it was made of, so a run of ops shuffles
only at its two ends.
"""

from __future__ import annotations

import numpy as np

from tigon.backends.native.toolchain.ir_builder import Val
from tigon.core.dtypes import complex64, real_dtype


def parts(z: Val) -> tuple[Val, Val]:
    def split() -> tuple[Val, Val]:
        floats = z.bitcast(real_dtype(z.dtype))
        return floats.shuffle(range(0, floats.lanes, 2)), floats.shuffle(range(1, floats.lanes, 2))

    return z.code.once(("parts", str(z)), split)


def joined(re: Val, im: Val) -> Val:
    order = [lane + side for lane in range(re.lanes) for side in (0, re.lanes)]
    z = re.shuffle(order, im).bitcast(np.promote_types(re.dtype, complex64))
    z.code.once(("parts", str(z)), lambda: (re, im))
    return z


def splat(x: Val, lanes: int) -> Val:
    """As `Val.splat`, but a complex number goes by its parts."""
    if x.dtype.kind != "c" or x.lanes == lanes:
        return x.splat(lanes)
    return joined(*[part.splat(lanes) for part in parts(x)])
