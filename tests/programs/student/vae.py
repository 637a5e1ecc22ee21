"""Negative ELBO of a variational autoencoder on binary vectors."""

import numpy as np
from scipy.special import expit

rng = np.random.default_rng(8)
input_dim, hidden_dim, latent_dim = 9, 7, 2
x = (rng.random((10, input_dim)) > 0.6).astype(float)
noise = rng.standard_normal((10, latent_dim))


def dense(n_in, n_out):
    return rng.standard_normal((n_in, n_out)) / np.sqrt(n_in), 0.1 * rng.standard_normal(n_out)


params = {
    "encoder": [dense(input_dim, hidden_dim), dense(hidden_dim, 2 * latent_dim)],
    "decoder": [dense(latent_dim, hidden_dim), dense(hidden_dim, input_dim)],
}


def mlp(layers, h):
    for W, b in layers[:-1]:
        h = h @ W + b
        h = np.where(h > 0, h, np.exp(h) - 1)  # ELU
    W, b = layers[-1]
    return h @ W + b


def loss(params):
    stats = mlp(params["encoder"], x)
    mu, logvar = stats[:, :latent_dim], stats[:, latent_dim:]
    z = mu + np.exp(0.5 * logvar) * noise
    x_hat = np.clip(expit(mlp(params["decoder"], z)), 1e-7, 1 - 1e-7)
    bce = -(x * np.log(x_hat) + (1 - x) * np.log(1 - x_hat)).sum()
    kl = -0.5 * (1 + logvar - mu**2 - np.exp(logvar)).sum()
    return (bce + kl) / x.shape[0]
