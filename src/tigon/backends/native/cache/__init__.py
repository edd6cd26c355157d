"""Keeps machine code on disk, for the next process.

There are two kinds of entry. A *module* entry holds object files, keyed on their LLVM IR. A
*function* entry is keyed on the traced function, and so spares the passes as well: it names a
module entry, and holds the errors, host calls and constants that go with that code.
"""
