"""A stand-in for ``cupy.RawKernel`` that compiles the same source for the host."""

import ctypes
import re
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.support.tools import program

_ONE_AT_A_TIME = threading.Lock()


@cache
def _library(code):
    if sys.platform != "linux":
        pytest.skip("The host's CUDA threads need Linux.")
    entries = [
        f'extern "C" const char* launch_{name}(unsigned b, unsigned x, unsigned y, void** v, '
        f"const char* k) {{ return host::launch(device::{name}, b, x, y, v, k); }}"
        for name in re.findall(r"__global__ void (\w+)", code)
    ]
    text = "\n".join(["namespace device {", code, "}", *entries])
    flags = ["-std=c++20", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-x", "c++", "-"]
    with tempfile.TemporaryDirectory() as folder:
        header, built = Path(__file__).with_suffix(".h"), f"{folder}/kernels.so"
        command = [program("g++", "clang++"), "-include", header, *flags, "-o", built]
        subprocess.run(command, input=text, text=True, check=True)
        return ctypes.CDLL(built)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.entry = getattr(_library(code), f"launch_{name}")
        self.entry.restype = ctypes.c_char_p

    def __call__(self, grid, block, arguments):
        values, kinds = [], ""
        for x in arguments:
            scalar = isinstance(x, np.generic)
            values.append(np.array(x if scalar else x.__cuda_array_interface__["data"][0]))
            kinds += x.dtype.kind if scalar else "p"
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _ONE_AT_A_TIME:
            error = self.entry(*grid, *(*block, 1)[:2], pointers, kinds.encode())
        assert not error, error
