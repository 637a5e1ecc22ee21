"""The rest of NumPy and SciPy, as short compositions of the primitives and of each other.

A composition needs no rules: it gets every transform, and ONNX, from what it is made of. Where one
would lose digits or give a false NaN, the function is a primitive here, with a rule of its own.
"""

from workbench.tracing.numpy import (  # noqa: F401
    arranging,
    convolutions,
    covariance,
    creation,
    curves,
    diagonals,
    differences,
    distributions,
    draws,
    entrywise,
    exponentials,
    grids,
    joining,
    linalg,
    norms,
    padding,
    picking,
    products,
    python,
    quantiles,
    repeating,
    scalars,
    scipy_linalg,
    searching,
    skipping,
    special,
    statistics,
    tables,
    trigonometry,
    ufunc_methods,
    windows,
)
