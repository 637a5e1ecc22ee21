"""Binned Poisson likelihood for a Gaussian resonance over a falling background."""

import numpy as np
from scipy import stats
from scipy.special import gammaln

rng = np.random.default_rng(102)
masses = np.concatenate([100 + rng.exponential(30, 4000), rng.normal(125, 2.0, 150)])
counts, edges = np.histogram(masses, bins=30, range=(100, 160))

# n_sig, mass, resolution, n_bkg, slope, energy-scale nuisance
params = [130.0, 124.6, 2.3, 3400.0, 0.031, 0.2]


def expected(n_sig, m0, width, n_bkg, slope, theta):
    peak = m0 * (1 + 0.002 * theta)
    sig = np.diff(stats.norm.cdf(edges, loc=peak, scale=width))
    bkg = np.exp(-slope * edges[:-1]) - np.exp(-slope * edges[1:])
    bkg /= bkg.sum()
    return n_sig * sig + n_bkg * bkg


def loss(params):
    mu = expected(*params)
    if np.any(mu <= 0):
        return np.inf
    logl = np.sum(counts * np.log(mu) - mu - gammaln(counts + 1))
    logl += stats.norm.logpdf(params[-1])
    return -2 * logl
