"""From LLVM IR to code in this process: the IR builder, targets, LLVM, the linker and the cache."""
