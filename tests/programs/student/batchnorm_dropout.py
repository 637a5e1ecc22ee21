"""Small layer library: Linear, BatchNorm, ReLU and Dropout stacked into a classifier."""

import numpy as np

rng = np.random.default_rng(6)
X = rng.normal(2.0, 3.0, size=(16, 5))
Y = np.eye(3)[rng.integers(0, 3, 16)]
params = [
    rng.normal(size=(5, 12)) * 0.4,
    rng.normal(size=12) * 0.1,
    rng.uniform(0.8, 1.2, 12),
    rng.normal(size=12) * 0.1,
    rng.normal(size=(12, 3)) * 0.4,
    rng.normal(size=3) * 0.1,
]


class Linear:
    def __init__(self, W, b):
        self.W, self.b = W, b

    def forward(self, x):
        self.x = x
        return np.matmul(x, self.W) + self.b


class BatchNorm:
    def __init__(self, gamma, beta, momentum=0.9):
        self.gamma, self.beta, self.momentum = gamma, beta, momentum
        self.running_mean = np.zeros(len(gamma))
        self.running_var = np.ones(len(gamma))

    def forward(self, x):
        mu, var = np.mean(x, axis=0), np.var(x, axis=0)
        self.running_mean *= self.momentum
        self.running_mean += (1 - self.momentum) * mu
        self.running_var = self.momentum * self.running_var + (1 - self.momentum) * var
        self.x_hat = (x - mu) / np.sqrt(var + 1e-5)
        return self.gamma * self.x_hat + self.beta


class ReLU:
    def forward(self, x):
        self.mask = x > 0
        return x * self.mask


class Dropout:
    def __init__(self, keep, seed):
        self.keep = keep
        self.rng = np.random.default_rng(seed)

    def forward(self, x):
        self.mask = (self.rng.random(x.shape) < self.keep) / self.keep
        return x * self.mask


def loss(params):
    W1, b1, gamma, beta, W2, b2 = params
    net = [Linear(W1, b1), BatchNorm(gamma, beta), ReLU(), Dropout(0.8, 123), Linear(W2, b2)]
    out = X
    for layer in net:
        out = layer.forward(out)
    probs = np.exp(out) / np.sum(np.exp(out), axis=1, keepdims=True)
    return float(-np.mean(np.sum(Y * np.log(probs + 1e-12), axis=1)))
