"""Felsenstein pruning likelihood of a five-taxon DNA alignment under the HKY85 model."""

import numpy as np
from scipy.linalg import expm

rng = np.random.default_rng(107)
BASES = "ACGT"
tree = ((("human", "chimp"), "gorilla"), ("orangutan", "gibbon"))
ancestor = rng.integers(4, size=60)
alignment = {}
for taxon in ["human", "chimp", "gorilla", "orangutan", "gibbon"]:
    seq = np.where(rng.random(60) < 0.15, rng.integers(4, size=60), ancestor)
    alignment[taxon] = "".join(BASES[b] for b in seq)

params = {"kappa": 2.4, "freq_logits": rng.normal(0, 0.2, 4), "branches": rng.uniform(0.03, 0.2, 8)}


def rate_matrix(kappa, pi):
    Q = np.zeros((4, 4))
    for i, a in enumerate(BASES):
        for j, b in enumerate(BASES):
            if i != j:
                Q[i, j] = pi[j] * (kappa if {a, b} in ({"A", "G"}, {"C", "T"}) else 1.0)
        Q[i, i] = -Q[i].sum()
    return Q / -np.dot(pi, np.diag(Q))


def partials(node, Q, lengths):
    if isinstance(node, str):
        return np.eye(4)[[BASES.index(c) for c in alignment[node]]]
    L = 1.0
    for child in node:
        P = expm(Q * next(lengths))
        L = L * (partials(child, Q, lengths) @ P.T)
    return L


def loss(params):
    pi = np.exp(params["freq_logits"])
    pi /= pi.sum()
    Q = rate_matrix(params["kappa"], pi)
    site_likelihood = partials(tree, Q, iter(params["branches"])) @ pi
    return -np.log(site_likelihood).sum()
