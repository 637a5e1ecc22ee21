"""CTC loss of one utterance using the forward algorithm in log space."""

import numpy as np
from scipy.special import logsumexp

rng = np.random.default_rng(12)
frames = rng.standard_normal((14, 6))
target = [1, 3, 3, 2]
BLANK = 0

params = [0.5 * rng.standard_normal((6, 5)), 0.1 * rng.standard_normal(5)]


def loss(params):
    W, b = params
    logits = frames @ W + b
    logp = logits - logsumexp(logits, axis=1, keepdims=True)

    ext = [BLANK]
    for ch in target:
        ext += [ch, BLANK]
    T, S = len(logp), len(ext)

    alpha = np.full((T, S), -np.inf)
    alpha[0, 0] = logp[0, BLANK]
    alpha[0, 1] = logp[0, ext[1]]
    for t in range(1, T):
        for s in range(S):
            a = alpha[t - 1, s]
            if s >= 1:
                a = np.logaddexp(a, alpha[t - 1, s - 1])
            if s >= 2 and ext[s] != BLANK and ext[s] != ext[s - 2]:
                a = np.logaddexp(a, alpha[t - 1, s - 2])
            alpha[t, s] = a + logp[t, ext[s]]
    return -np.logaddexp(alpha[-1, -1], alpha[-1, -2])
