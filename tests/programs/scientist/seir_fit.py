"""Least-squares fit of an SEIR model to daily case counts, integrated with RK4."""

import numpy as np

rng = np.random.default_rng(100)
POP = 50000.0
NDAYS = 40


def rhs(y, beta, sigma, gamma):
    S, E, I, R = y
    force = beta * S * I / POP
    return np.array([-force, force - sigma * E, sigma * E - gamma * I, gamma * I])


def simulate(beta, sigma, gamma, I0, dt=0.5):
    nsteps = int(round(NDAYS / dt))
    y = np.empty((nsteps + 1, 4))
    y[0] = [POP - 2 * I0, I0, I0, 0.0]
    for n in range(nsteps):
        k1 = rhs(y[n], beta, sigma, gamma)
        k2 = rhs(y[n] + dt / 2 * k1, beta, sigma, gamma)
        k3 = rhs(y[n] + dt / 2 * k2, beta, sigma, gamma)
        k4 = rhs(y[n] + dt * k3, beta, sigma, gamma)
        y[n + 1] = y[n] + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    daily = y[:: int(1 / dt)]
    return np.diff(daily[:, 2] + daily[:, 3])


cases = rng.poisson(simulate(0.7, 0.3, 0.2, 12.0))
params = np.log([0.62, 0.33, 0.18, 15.0])


def loss(params):
    model = simulate(*np.exp(params))
    resid = np.sqrt(model) - np.sqrt(cases)  # variance stabilising
    return np.sum(resid**2)
