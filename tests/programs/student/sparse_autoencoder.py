"""Sparse autoencoder cost with all weights unrolled into a single vector."""

import numpy as np

rng = np.random.default_rng(18)
visible, hidden = 16, 5
patches = rng.uniform(0.1, 0.9, (visible, 40))
rho, beta, weight_decay = 0.05, 3, 1e-4

params = rng.uniform(-0.5, 0.5, 2 * visible * hidden + visible + hidden)


def sigmoid(z):
    return np.divide(1, 1 + np.exp(-z))


def loss(theta):
    k = visible * hidden
    W1 = np.reshape(theta[0:k], (hidden, visible), order="F")
    W2 = np.reshape(theta[k : 2 * k], (visible, hidden), order="F")
    b1 = theta[2 * k : 2 * k + hidden]
    b2 = theta[2 * k + hidden :]
    m = patches.shape[1]

    a2 = sigmoid(W1.dot(patches) + np.tile(b1, (m, 1)).T)
    a3 = sigmoid(W2.dot(a2) + np.tile(b2, (m, 1)).T)

    rho_hat = np.sum(a2, axis=1) / m
    KL = rho * np.log(rho / rho_hat) + (1 - rho) * np.log((1 - rho) / (1 - rho_hat))
    J = np.sum(np.power(a3 - patches, 2)) / (2 * m)
    J = J + weight_decay / 2 * (np.sum(np.multiply(W1, W1)) + np.sum(np.multiply(W2, W2)))
    return J + beta * np.sum(KL)
