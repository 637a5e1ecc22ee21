"""One pre-norm causal transformer block trained on next-token prediction."""

import math

import numpy as np
from scipy.special import log_softmax, softmax

rng = np.random.default_rng(5)
vocab, d_model, n_heads, d_ff = 9, 4, 2, 8
tokens = rng.integers(vocab, size=(3, 7))


def init(*shape):
    return rng.normal(size=shape) / math.sqrt(shape[0])


params = {
    "emb": init(vocab, d_model),
    "pos": init(6, d_model),
    "attn": {name: init(d_model, d_model) for name in "qkvo"},
    "mlp": {"w1": init(d_model, d_ff), "w2": init(d_ff, d_model)},
    "ln1": {"g": 1 + 0.1 * init(d_model), "b": 0.1 * init(d_model)},
    "ln2": {"g": 1 + 0.1 * init(d_model), "b": 0.1 * init(d_model)},
}


def layer_norm(x, g, b, eps=1e-5):
    return g * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps) + b


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def attention(x, w):
    B, T, C = x.shape
    q, k, v = ((x @ w[n]).reshape(B, T, n_heads, -1).transpose(0, 2, 1, 3) for n in "qkv")
    att = q @ k.swapaxes(-1, -2) / math.sqrt(k.shape[-1])
    att = np.where(np.tril(np.ones((T, T))) == 0, -np.inf, att)
    out = softmax(att, axis=-1) @ v
    return out.transpose(0, 2, 1, 3).reshape(B, T, C) @ w["o"]


def loss(params):
    x = params["emb"][tokens[:, :-1]] + params["pos"]
    x = x + attention(layer_norm(x, **params["ln1"]), params["attn"])
    x = x + gelu(layer_norm(x, **params["ln2"]) @ params["mlp"]["w1"]) @ params["mlp"]["w2"]
    logp = log_softmax(x @ params["emb"].T, axis=-1)
    return -np.take_along_axis(logp, tokens[:, 1:, None], axis=-1).mean()
