"""Turns a module of LLVM IR into machine code for this CPU, and links it into the process."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import llvmlite.binding as llvm

from tigon.backends.native.llvm import Module

_lock = threading.Lock()
_library_numbers = itertools.count()


@functools.cache
def features() -> frozenset[str]:
    """The instruction set extensions of this CPU, by LLVM's names."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


def vector_bytes() -> int:
    """The size of the widest vector register."""
    return 64 if "avx512f" in features() else 32 if "avx2" in features() else 16


def _target_machine() -> Any:
    enabled = features()
    flags = ",".join(f"{'-+'[name in enabled]}{name}" for name in llvm.get_host_cpu_features())
    return llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=flags, opt=1, reloc="pic", codemodel="small"
    )


@functools.cache
def _toolchain() -> tuple[Any, Any]:
    machine = _target_machine()
    return machine, llvm.create_lljit_compiler(_target_machine(), use_jit_link=True)


def _optimised(module: Module) -> Any:
    machine, _ = _toolchain()
    parsed = llvm.parse_assembly(str(module))
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    parsed.verify()
    # The code is vectorised already; LLVM's standard pipelines only add compile time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_simplify_cfg_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return parsed


def link(
    module: Module, exports: Sequence[str], imports: Mapping[str, int] | None = None
) -> Mapping[str, int]:
    """The address of each export. The code is unloaded when the mapping is dropped."""
    with _lock:
        machine, linker = _toolchain()
        library = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(_optimised(module)))
        library.add_current_process()
        for name, address in (imports or {}).items():
            library.import_symbol(name, address)
        for name in exports:
            library.export_symbol(name)
        addresses: Mapping[str, int] = library.link(linker, f"tigon{next(_library_numbers)}")
        return addresses
