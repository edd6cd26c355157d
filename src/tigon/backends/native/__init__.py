"""The native back end: IR to machine code, through LLVM."""
