"""Where a test's arrays live: the host, a strict stand-in for a GPU, or a real one."""

import contextlib
import sys
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import optree
import pytest

from tests.support import host_cuda
from tests.support.stand_in import Card, DeviceArray
from workbench.arrays import launching
from workbench.arrays.devices import has_gpu, on_gpu, to_gpu, to_host

PARAMETERS = ["cpu", "stand-in", pytest.param("gpu", marks=pytest.mark.gpu)]


@dataclass
class Device:
    name: str
    put: object

    def run(self, function, *args, **options):
        """Call with the arguments on this device, and fetch the results, which must be there too."""
        result = function(*optree.tree_map(self.put, args), **options)
        assert all(on_gpu(x) == (self.name != "cpu") for x in optree.tree_leaves(result))
        return optree.tree_map(to_host, result)


def stand_in_cupy():
    """As much of the package as the workbench uses."""
    cuda = SimpleNamespace(
        Device=Card,
        Module=host_cuda.Module,
        compiler=SimpleNamespace(compile_using_nvrtc=host_cuda.compile_using_nvrtc),
        runtime=SimpleNamespace(getDeviceCount=lambda: 2),
    )
    return SimpleNamespace(
        ndarray=DeviceArray,
        asarray=lambda x: np.asarray(x, like=DeviceArray(0)),
        RawKernel=host_cuda.RawKernel,
        cuda=cuda,
    )


@contextlib.contextmanager
def opened(name):
    if name == "cpu":
        yield Device(name, np.asarray)
    elif name == "gpu":
        if not has_gpu():
            pytest.skip("Needs CuPy and a CUDA device.")
        yield Device(name, to_gpu)
    else:
        has_gpu()  # It remembers its answer, which must not come from the stand-in.
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "cupy", stand_in_cupy())
            modules = lru_cache(launching.MOST_MODULES)(launching._module.__wrapped__)
            patch.setattr(launching, "_module", modules)
            yield Device(name, DeviceArray)
