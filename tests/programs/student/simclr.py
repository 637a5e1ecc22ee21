"""SimCLR NT-Xent loss on two noisy views of the same batch."""

import numpy as np

rng = np.random.default_rng(9)
batch = rng.normal(size=(8, 10))
view1 = batch + 0.3 * rng.normal(size=batch.shape)
view2 = batch + 0.3 * rng.normal(size=batch.shape)
tau = 0.5

params = (rng.normal(size=(10, 12)) * 0.3, rng.normal(size=(12, 5)) * 0.3)


def project(x, W1, W2):
    z = np.maximum(x @ W1, 0) @ W2
    return z / np.linalg.norm(z, axis=1, keepdims=True)


def loss(params):
    n = len(batch)
    z = np.concatenate([project(view1, *params), project(view2, *params)], axis=0)
    sim = z @ z.T / tau
    positives = np.concatenate([np.diag(sim, n), np.diag(sim, -n)])
    exp_sim = np.exp(sim)
    np.fill_diagonal(exp_sim, 0)  # don't compare a sample with itself
    return np.mean(np.log(exp_sim.sum(axis=1)) - positives)
