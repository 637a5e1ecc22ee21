"""L-layer network for binary classification, with examples stored in columns."""

import numpy as np

rng = np.random.default_rng(13)
train_x = rng.standard_normal((5, 30))
train_y = (train_x[0:1] * train_x[1:2] > 0).astype(int)
layer_dims = [5, 8, 6, 1]
lambd = 0.3

params = {}
for l in range(1, len(layer_dims)):
    scale = np.sqrt(2 / layer_dims[l - 1])
    params["W" + str(l)] = rng.standard_normal((layer_dims[l], layer_dims[l - 1])) * scale
    params["b" + str(l)] = rng.standard_normal((layer_dims[l], 1)) * 0.1


def layer_forward(A_prev, W, b, activation):
    Z = np.dot(W, A_prev) + b
    assert Z.shape == (W.shape[0], A_prev.shape[1])
    if activation == "relu":
        A = np.maximum(0, Z)
    elif activation == "sigmoid":
        A = 1 / (1 + np.exp(-Z))
    return A, (A_prev, W, b, Z)


def loss(params):
    L = len(params) // 2
    m = train_y.shape[1]
    A = train_x
    caches = []
    for l in range(1, L + 1):
        act = "sigmoid" if l == L else "relu"
        A, cache = layer_forward(A, params["W" + str(l)], params["b" + str(l)], act)
        caches.append(cache)

    cost = -1 / m * (np.dot(train_y, np.log(A).T) + np.dot(1 - train_y, np.log(1 - A).T))
    cost += lambd / (2 * m) * sum(np.linalg.norm(c[1], "fro") ** 2 for c in caches)
    cost = np.squeeze(cost)
    return float(cost)
