"""The CUDA sources compile for real GPUs. The other tests run them, on the host and on any device."""

import ctypes
import importlib.metadata
import sys

import numpy as np
import pytest
import scipy.special

import workbench as wb
from tests.support.cases import a_quarter, further
from tests.support.stand_in import DeviceArray
from tests.support.tools import missing
from workbench.arrays import devices, launching
from workbench.arrays.dtypes import is_float
from workbench.optim.registry import ALL_OPS


@pytest.fixture(scope="module")
def nvrtc():
    """The compiler alone, which needs no driver. CuPy's way of calling it does."""
    try:
        files = importlib.metadata.files("nvidia-cuda-nvrtc")
    except importlib.metadata.PackageNotFoundError:
        missing("Needs the nvidia-cuda-nvrtc wheel.")
    libraries = [f for f in files if (".so" in f.name or ".dll" in f.name) and "alt" not in f.name]
    libraries.sort(key=lambda f: "builtins" not in f.name)
    library = [ctypes.CDLL(str(f.locate())) for f in libraries][-1]

    def compile_for(architecture, code):
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        library.nvrtcCreateProgram(
            ctypes.byref(program), code.encode(), b"kernels.cu", 0, None, None
        )
        options = [o.encode() for o in (*launching.OPTIONS, f"--gpu-architecture={architecture}")]
        status = library.nvrtcCompileProgram(
            program, len(options), (ctypes.c_char_p * len(options))(*options)
        )
        library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value)
        library.nvrtcGetProgramLog(program, log)
        library.nvrtcDestroyProgram(ctypes.byref(program))
        return status, log.value.decode()

    return compile_for


def every_step(x, y, whole):
    """Each op that a kernel can hold, and each kind of total."""
    floats = [
        f(x) for f in (np.sin, np.cos, np.floor, np.ceil, np.rint, np.sqrt, np.expm1, np.tanh)
    ]
    mixed = np.maximum(-x, y) ** y + np.minimum(abs(x), np.log1p(y)) / scipy.special.erf(
        np.float32(2) * x
    )
    flags = (x < y) & ~(x >= 2) | (x != y) ^ (whole == -3)
    counts = np.where(flags, -whole * 3 + 1, ~whole & 5), whole.astype("uint8") - 7
    values = (sum(floats), mixed, *counts)
    return flags, [
        total(v, axis) for v in values for total in (np.sum, np.max) for axis in (0, 1, None)
    ]


def compiles(nvrtc, architecture, f, *args):
    kernels = wb.function(f, backend="fused").get_concrete_function(*args).kernels
    return {nvrtc(architecture, kernel.source("cuda")) for kernel in kernels} == {(0, "")}


@pytest.mark.parametrize(
    ("dtype", "width", "architecture"),
    [
        ("float32", 2000, "sm_90"),
        ("bfloat16", 3, "sm_75"),
        *further(("float16", 100, "sm_90"), ("float64", 20_000, "sm_75"), ("float64", 1, "sm_90")),
    ],
)
def test_every_step_compiles_without_a_warning(nvrtc, dtype, width, architecture):
    specs = [wb.TensorSpec((50, width), kind) for kind in (dtype, dtype, "int16")]
    assert compiles(nvrtc, architecture, every_step, *specs)


@pytest.mark.parametrize("dtype", ["float32", *further("float16", "bfloat16", "float64")])
@pytest.mark.parametrize("name", a_quarter(ALL_OPS, 1))
def test_every_op_compiles_with_its_gradient(nvrtc, name, dtype, rng):
    op = ALL_OPS[name]
    args = [x.astype(dtype) if is_float(x.dtype) else x for x in op.example(rng)]
    assert compiles(
        nvrtc, "sm_90", wb.value_and_grad(lambda *x: np.sum(op.function(*x) ** 2)), *args
    )


def test_the_compiler_check_can_fail(nvrtc):
    status, log = nvrtc("sm_90", "__global__ void kernel(Data x) {}")
    assert status
    assert "Data" in log


def test_the_stand_in_is_strict():
    x = DeviceArray(np.ones(2))
    for slip in (np.asarray, lambda x: x + np.ones(2), lambda x: np.where(np.ones(2), x, x)):
        with pytest.raises(TypeError):
            slip(x)


@pytest.mark.parametrize("classes", [9, 257, 9000, *further(1, 8, 17, 256, 600, 4097, 70_000)])
def test_every_launch_geometry(device, classes, rng):
    z, y = rng.normal(size=(2, 3, classes))

    def both(z, y, backend):
        op = wb.softmax_cross_entropy
        return wb.value_and_grad(lambda z: op(z, y, label_smoothing=0.1, backend=backend)[2])(z)

    for ours, exact in zip(
        device.run(both, z, y, backend="fused"), both(z, y, "reference"), strict=True
    ):
        np.testing.assert_allclose(ours, exact, rtol=1e-11, atol=1e-13)


def test_views_and_other_label_dtypes(device, backend, rng):
    z, y = rng.normal(size=(5, 14)).astype("float32"), rng.random((7, 5))

    def loss(z, y):
        return wb.softmax_cross_entropy(z[::-1, ::2], y.T[::-1], backend=backend)

    np.testing.assert_allclose(device.run(loss, z, y), loss(z.astype(float), y), rtol=1e-6)


@pytest.mark.gpu
@pytest.mark.skipif(not devices.has_gpu(), reason="Needs CuPy and a CUDA device.")
def test_offsets_past_two_to_the_31():
    cupy = sys.modules["cupy"]
    if cupy.cuda.Device().mem_info[0] < 10e9:
        pytest.skip("Needs 10 GB of free GPU memory.")
    x = cupy.full((2**21 + 1, 1024), 4, "float16")
    assert (wb.box_cox(x, 0.5)[-1] == 2).all()
    x[-1, 0] = 100
    assert wb.sparse_softmax_cross_entropy(x, 1)[-1] == 96
