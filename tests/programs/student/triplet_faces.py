"""Triplet loss with hardest-positive and hardest-negative mining for face embeddings."""

import numpy as np

rng = np.random.default_rng(17)
identity = np.repeat(np.arange(4), 3)
faces = rng.normal(size=(4, 12))[identity] + 0.7 * rng.normal(size=(12, 12))
MARGIN = 0.3

params = {"W": rng.normal(scale=0.3, size=(5, 12)), "b": rng.normal(scale=0.1, size=5)}


def encode(face, params):
    e = np.tanh(params["W"].dot(face) + params["b"])
    e /= np.sqrt(np.sum(e**2))
    return e


def loss(params):
    emb = np.stack([encode(f, params) for f in faces])
    n = len(emb)
    dists = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1, n):
            dists[i][j] = np.linalg.norm(emb[i] - emb[j])
            dists[j][i] = dists[i][j]

    losses = []
    for i in range(n):
        same = identity == identity[i]
        hardest_pos = dists[i][same].max()
        hardest_neg = np.sort(dists[i][~same])[0]
        losses.append(max(0.0, hardest_pos - hardest_neg + MARGIN))
    return sum(losses) / len(losses)
