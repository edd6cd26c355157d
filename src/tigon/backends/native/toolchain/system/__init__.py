"""All that differs between POSIX systems and Windows. Each has two modules, with the same names.

`calls` emits what compiled code asks of the system. `host` is what Python asks of it.
"""

import sys

if sys.platform == "win32":
    from tigon.backends.native.toolchain.system import windows_calls as calls
    from tigon.backends.native.toolchain.system import windows_host as host
else:
    from tigon.backends.native.toolchain.system import posix_calls as calls
    from tigon.backends.native.toolchain.system import posix_host as host

__all__ = ["calls", "host"]
