"""Fit a 1-D double-well inversion potential to measured vibrational term values."""

from dataclasses import dataclass
from functools import cache

import numpy as np

rng = np.random.default_rng(108)
x, dx = np.linspace(-1.1, 1.1, 61, retstep=True)  # Angstrom
HBAR2_2M = 16.8576 / 2.5  # cm^-1 A^2 for a reduced mass of 2.5 amu


@cache
def kinetic(n):
    return HBAR2_2M / dx**2 * (2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1))


@dataclass
class DoubleWell:
    k2: float
    k4: float
    height: float
    width: float

    def potential(self, q):
        barrier = self.height * np.exp(-((q / self.width) ** 2))
        return np.polyval([self.k4, 0, self.k2, 0, 0], q) + barrier

    def term_values(self, nlevels=7):
        H = kinetic(len(x)) + np.diag(self.potential(x))
        E = np.linalg.eigvalsh(H)
        return E[1:nlevels] - E[0]


observed = DoubleWell(9000, 4000, 4200, 0.32).term_values() + rng.normal(0, 0.5, 6)
weights = np.array([10, 1, 1, 0.5, 0.5, 0.2])
params = (8800.0, 4300.0, 4100.0, 0.31)


def loss(params):
    calc = DoubleWell(*params).term_values()
    return float(np.sqrt(np.average((calc - observed) ** 2, weights=weights)))
