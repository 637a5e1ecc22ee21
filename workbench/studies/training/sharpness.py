"""The Hessian's largest eigenvalue, from a few dozen of its products with vectors."""

import numpy as np
from scipy.linalg import eigh_tridiagonal

from workbench.arrays.trees import Tree, tree_leaves
from workbench.studies.frameworks.plain import Product

MOST_PRODUCTS, TOLERANCE = 200, 3e-4


def largest_eigenvalue(times: Product, like: Tree) -> float:
    """By Lanczos's method, which needs room for three vectors. It is NaN if a product is not finite.

    In the basis of v, Hv, H²v, …, made orthogonal, H is tridiagonal. The top eigenvalue of the first
    few rows is within ``residual`` of one of H's, and mostly within its square.

    >>> round(largest_eigenvalue(lambda v: v * [1.0, 5.0, -9.0], np.zeros(3)), 9)
    5.0
    """
    vector = np.random.default_rng(0).standard_normal(sum(x.size for x in tree_leaves(like)))
    vector /= np.linalg.norm(vector)
    before, diagonal, beside = 0 * vector, [], [0.0]
    for _ in range(MOST_PRODUCTS):
        onward = times(vector) - beside[-1] * before
        diagonal.append(onward @ vector)
        onward -= diagonal[-1] * vector
        if not np.isfinite(length := float(np.linalg.norm(onward))):
            return np.nan
        values, vectors = eigh_tridiagonal(diagonal, beside[1:])
        residual = length * abs(vectors[-1, -1])
        # At first, a flat bulk of eigenvalues can pass for the top.
        is_close = len(diagonal) >= 8 and residual <= TOLERANCE * abs(values[-1])
        if is_close or length <= 1e-12 * abs(values).max():
            break
        before, vector = vector, onward / length
        beside.append(length)
    return float(values[-1])
