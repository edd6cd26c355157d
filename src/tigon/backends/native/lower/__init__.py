"""From nodes to LLVM IR: fusion, loop nests, matrix products, and a kernel for each primitive."""
