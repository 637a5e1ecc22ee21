"""From LLVM's text to a function that Python can call, by way of a cache on disk."""

import contextlib
import ctypes
import hashlib
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np
import platformdirs


@cache
def processor() -> tuple[str, str]:
    """Its name and its features."""
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it hands a
    # kernel's results back to the system, and their new pages cost several times as much as the kernel.
    np.empty(31 << 20, np.uint8)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def register_bytes() -> int:
    """Two of ARM's registers count as one, since it has twice as many."""
    return 64 if "+avx512f" in processor()[1] else 32


def _machine() -> Any:
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, jit=True)


@lru_cache(maxsize=1024)
def function_of(text: str, numbers: int, arrays: int) -> Any:
    """The text's ``kernel``, which takes three integers, numbers and arrays. It releases the GIL."""
    machine = _machine()
    key = hashlib.sha256(repr((llvm.llvm_version_info, processor(), text)).encode()).hexdigest()
    path = platformdirs.user_cache_path("gradient-workbench") / f"{key}.kernel"
    if (code := _read(path)) is None:
        _write(path, code := _compiled(text, machine))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    parameters = [ctypes.c_int64] * 3 + [ctypes.c_double] * numbers + [ctypes.py_object] * arrays
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, *parameters)
    function: Any = signature(engine.get_function_address("kernel"))
    function.engine = engine  # It owns the machine code.
    return function


def _compiled(text: str, machine: Any) -> bytes:
    """The loops are vectorised already, so LLVM has little to do but choose instructions and registers."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


# The cache only saves time, so a full disk or a damaged file must not stop a kernel.


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    return None


def _write(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(code).digest() + code)
