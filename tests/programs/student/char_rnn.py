"""Character-level vanilla RNN language model, average cross-entropy per character."""

import numpy as np

rng = np.random.default_rng(3)
text = "".join(rng.choice(list("abcde "), size=30))
chars = sorted(set(text))
char_to_ix = {ch: i for i, ch in enumerate(chars)}
vocab_size = len(chars)
hidden_size = 8

params = [
    rng.normal(0, 0.4, (hidden_size, vocab_size)),
    rng.normal(0, 0.3, (hidden_size, hidden_size)),
    rng.normal(0, 0.4, (vocab_size, hidden_size)),
    rng.normal(0, 0.1, (hidden_size, 1)),
    rng.normal(0, 0.1, (vocab_size, 1)),
]


def softmax(z):
    e = np.exp(z - np.max(z))
    return e / e.sum(axis=0)


def loss(params):
    Wax, Waa, Wya, ba, by = params
    ids = [char_to_ix[c] for c in text]
    x, a, y_hat = {}, {}, {}
    a[-1] = np.zeros((hidden_size, 1))
    cost = 0
    for t in range(len(ids) - 1):
        x[t] = np.zeros((vocab_size, 1))
        x[t][ids[t]] = 1
        a[t] = np.tanh(np.dot(Wax, x[t]) + np.dot(Waa, a[t - 1]) + ba)
        y_hat[t] = softmax(np.dot(Wya, a[t]) + by)
        cost -= np.log(y_hat[t][ids[t + 1], 0])
    return cost / (len(ids) - 1)
