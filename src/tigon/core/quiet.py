"""Runs NumPy without its floating-point warnings, of which compiled code gives none either."""

from __future__ import annotations

from contextvars import Context

import numpy as np

# NumPy keeps its error state in a context variable. Running in a copy of a context where that is
# set already costs a tenth of what `np.errstate` does.
_QUIET = Context()
_QUIET.run(np.seterr, all="ignore")

quiet_context = _QUIET.copy
"""Use it as `quiet_context().run(kernel, *arrays)`."""
