"""A stand-in for CuPy's compiler and modules, which builds the same source for the host."""

import atexit
import ctypes
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.support.stand_in import MemoryPointer, current_card
from tests.support.tools import program

# As with NVRTC's --fmad=false, a·b + c rounds twice.
FLAGS = ["-std=c++20", "-O0", "-ffp-contract=off", "-fPIC"]
# What -ftz=true does, on x86: subnormals count as zero until the launch is over.
FLUSHING = """
#ifdef __SSE__
struct Mode {
    unsigned before = __builtin_ia32_stmxcsr();
    Mode() { __builtin_ia32_ldmxcsr(before | 0x8040); }
    ~Mode() { __builtin_ia32_ldmxcsr(before); }
};
#else
struct Mode {};
#endif
"""

_ONE_AT_A_TIME = threading.Lock()


def _compile(*arguments, text=None):
    command = [program("g++", "clang++"), *FLAGS, *arguments]
    subprocess.run(command, input=text, text=True, check=True)


@cache
def _header():
    """To parse it takes longer than to build a kernel, so that is done once."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    header = shutil.copy(Path(__file__).with_suffix(".h"), folder)
    _compile("-x", "c++-header", header, "-o", f"{header}.gch")
    return header


@cache
def _library(code, flushes):
    if sys.platform != "linux":
        pytest.skip("The host's CUDA threads need Linux.")
    entries = [
        f'extern "C" const char* launch_{name}(unsigned b, unsigned x, unsigned y, void** v, '
        f"const char* k) {{ Mode mode; return host::launch(device::{name}, b, x, y, v, k); }}"
        for name in re.findall(r"__global__ void (?:__launch_bounds__\(\d+\) )?(\w+)", code)
    ]
    mode = FLUSHING if flushes else "struct Mode {};"
    text = "\n".join([mode, "namespace device {", code, "}", *entries])
    flags = ["-shared", "-Wl,-Bsymbolic", "-x", "c++", "-"]
    with tempfile.TemporaryDirectory() as folder:
        _compile("-include", _header(), *flags, "-o", built := f"{folder}/kernels.so", text=text)
        return ctypes.CDLL(built)


def compile_using_nvrtc(source, options=()):
    return _library(source, any("ftz=true" in option for option in options)), None


class Module:
    """It belongs to the card that was current when it was loaded."""

    def load(self, binary):
        self.library, self.card = binary, current_card()

    def get_function(self, name):
        entry = getattr(self.library, f"launch_{name}")
        entry.restype = ctypes.c_char_p
        return lambda grid, block, arguments: self._launch(entry, grid, block, arguments)

    def _launch(self, entry, grid, block, arguments):
        assert self.card == current_card(), "The module was loaded on another card."
        values, kinds = [], ""
        for x in arguments:
            if isinstance(x, np.generic):
                values.append(np.array(x))
                kinds += x.dtype.kind
            else:
                assert x.device == self.card, "The kernel was given another card's memory."
                values.append(np.array(x.ptr if isinstance(x, MemoryPointer) else x.data.ptr))
                kinds += "p"
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _ONE_AT_A_TIME:
            error = entry(*grid, *(*block, 1)[:2], pointers, kinds.encode())
        assert not error, error


def RawKernel(code, name, options=()):
    """CuPy's usual way to a kernel, which adds an option of its own."""
    module = Module()
    module.load(compile_using_nvrtc(code, (*options, "-ftz=true"))[0])
    return module.get_function(name)
