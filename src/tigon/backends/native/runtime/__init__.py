"""What compiled code calls on, written in LLVM IR. Outside `python` it needs only the C library."""
