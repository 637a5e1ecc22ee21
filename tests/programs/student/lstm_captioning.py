"""LSTM image captioning loss with padding masked out."""

import numpy as np

rng = np.random.default_rng(4)
N, T, V, E, H, D = 4, 6, 7, 3, 4, 5
NULL = 0
features = rng.standard_normal((N, D))
captions = rng.integers(1, V, size=(N, T + 1))
captions[1, 5:] = NULL
captions[3, 3:] = NULL

shapes = dict(
    W_proj=(D, H),
    W_embed=(V, E),
    Wx=(E, 4 * H),
    Wh=(H, 4 * H),
    b=(4 * H,),
    W_vocab=(H, V),
    b_vocab=(V,),
)
params = {k: 0.4 * rng.standard_normal(s) for k, s in shapes.items()}


def sigmoid(x):
    out = np.empty_like(x)
    pos = x >= 0
    out[pos] = 1 / (1 + np.exp(-x[pos]))
    ex = np.exp(x[~pos])
    out[~pos] = ex / (1 + ex)
    return out


def lstm_step(x, prev_h, prev_c, Wx, Wh, b):
    ai, af, ao, ag = np.split(x @ Wx + prev_h @ Wh + b, 4, axis=1)
    next_c = sigmoid(af) * prev_c + sigmoid(ai) * np.tanh(ag)
    next_h = sigmoid(ao) * np.tanh(next_c)
    return next_h, next_c


def loss(params):
    cap_in, cap_out = captions[:, :-1], captions[:, 1:]
    mask = cap_out != NULL
    x = params["W_embed"][cap_in]
    h = features.dot(params["W_proj"])
    c = np.zeros_like(h)
    hs = np.zeros((N, T, H))
    for t in range(T):
        h, c = lstm_step(x[:, t, :], h, c, params["Wx"], params["Wh"], params["b"])
        hs[:, t, :] = h
    scores = (hs.dot(params["W_vocab"]) + params["b_vocab"]).reshape(N * T, V)
    p = np.exp(scores - scores.max(axis=1, keepdims=True))
    p = p / p.sum(axis=1, keepdims=True)
    nll = -np.log(p[np.arange(N * T), cap_out.ravel()])
    return np.sum(nll * mask.ravel()) / N
