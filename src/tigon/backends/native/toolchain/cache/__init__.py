"""Keeps machine code on disk, for the next process.

There are two kinds of entry. A *module* entry holds object files, keyed on their LLVM IR. A
*function* entry, which `function_cache` makes, is keyed on the traced function and names a module.
"""
