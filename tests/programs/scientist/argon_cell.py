"""Lennard-Jones energy per atom of a small periodic argon cell, in kJ/mol."""

import itertools

import numpy as np

rng = np.random.default_rng(104)
EPS = 0.996  # kJ/mol
SIGMA = 3.405  # Angstrom
A0 = 5.26
BOX = 2 * A0
RCUT = 4.8

basis = np.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
lattice = A0 * np.vstack([basis + cell for cell in itertools.product(range(2), repeat=3)])
params = (lattice + rng.normal(0, 0.15, lattice.shape)).ravel()


def lj(r):
    sr6 = (SIGMA / r) ** 6
    return 4 * EPS * (sr6**2 - sr6)


def loss(params):
    pos = np.asarray(params, dtype=float).reshape(-1, 3)
    i, j = np.triu_indices(len(pos), k=1)
    d = pos[i] - pos[j]
    d -= BOX * np.round(d / BOX)  # minimum image
    r = np.sqrt((d * d).sum(axis=1))
    r = r[r < RCUT]
    return np.sum(lj(r) - lj(RCUT)) / len(pos)
