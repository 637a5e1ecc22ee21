"""Distribution functions, and two of SciPy's solvers."""

import numpy as np
from scipy import linalg, stats

V = (3,)

ROWS = {
    "distribution functions": (
        lambda x: (
            stats.gamma.cdf(x, 2, scale=x[0])
            + stats.beta.cdf(x / 2, 2, 3)
            + stats.poisson.cdf(2, x)
        ),
        V,
    ),
    "chi2 and t": (
        lambda x: (
            stats.chi2.logpdf(x, x[0])
            + stats.chi2.cdf(x, 3)
            + stats.t.logcdf(x - 1, 4)
            + stats.t.cdf(x, 2)
        ),
        V,
    ),
    "dirichlet": (lambda x, alpha: stats.dirichlet.logpdf(x / np.sum(x), alpha), V, V),
    "normal entropy": (
        lambda A: stats.multivariate_normal.entropy(cov=A @ A.T + np.diag(A[0])),
        (3, 3),
    ),
    "sylvester": (linalg.solve_sylvester, (2, 2), (3, 3), (2, 3)),
    "banded": (lambda ab, b: linalg.solve_banded((1, 1), ab**3, b), (3, 4), (4,)),
}
NEEDS_SIZES = {"sylvester", "banded", "normal entropy"}
NO_ONNX = set(ROWS)
