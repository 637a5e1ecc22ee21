"""Negative log-likelihood of a GJR-GARCH(1,1) model with Student-t innovations."""

from math import lgamma, log, pi

import numpy as np

rng = np.random.default_rng(105)
vol = np.exp(0.4 * np.sin(np.arange(250) / 20))
returns = 0.03 + vol * rng.standard_t(7, 250)  # daily, in percent

params = np.array([0.02, 0.08, 0.06, 0.05, 0.86, 7.5])


def conditional_variance(eps, omega, alpha, gamma, beta):
    h = np.zeros_like(eps)
    h[0] = np.var(eps)
    for t in range(1, len(eps)):
        leverage = gamma if eps[t - 1] < 0 else 0.0
        h[t] = omega + (alpha + leverage) * eps[t - 1] ** 2 + beta * h[t - 1]
    return h


def loss(params):
    mu, omega, alpha, gamma, beta, nu = params
    if omega <= 0 or nu <= 2 or alpha + gamma / 2 + beta >= 1:
        return 1e10
    eps = returns - mu
    h = conditional_variance(eps, omega, alpha, gamma, beta)
    const = lgamma((nu + 1) / 2) - lgamma(nu / 2) - 0.5 * log(pi * (nu - 2))
    ll = const - 0.5 * np.log(h) - (nu + 1) / 2 * np.log1p(eps**2 / (h * (nu - 2)))
    return -ll.sum()
