"""Two-layer ReLU network with softmax loss and L2 regularisation."""

import numpy as np

rng = np.random.default_rng(0)
N, D, H, C = 12, 6, 10, 4
X = rng.standard_normal((N, D))
y = rng.integers(C, size=N)
reg = 0.05

params = {}
params["W1"] = 0.5 * rng.standard_normal((D, H))
params["b1"] = 0.1 * rng.standard_normal(H)
params["W2"] = 0.5 * rng.standard_normal((H, C))
params["b2"] = 0.1 * rng.standard_normal(C)


def affine_forward(x, w, b):
    out = x.reshape(x.shape[0], -1).dot(w) + b
    cache = (x, w, b)
    return out, cache


def relu_forward(x):
    out = x.copy()
    out[out < 0] = 0
    return out, x


def loss(params):
    W1, b1 = params["W1"], params["b1"]
    W2, b2 = params["W2"], params["b2"]
    a, _ = affine_forward(X, W1, b1)
    h, _ = relu_forward(a)
    scores, _ = affine_forward(h, W2, b2)

    scores -= np.max(scores, axis=1, keepdims=True)  # numeric stability
    probs = np.exp(scores)
    probs /= probs.sum(axis=1, keepdims=True)
    data_loss = -np.sum(np.log(probs[range(N), y])) / N
    return data_loss + 0.5 * reg * (np.sum(W1 * W1) + np.sum(W2 * W2))
