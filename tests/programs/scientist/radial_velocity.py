"""Keplerian radial-velocity fit of a single exoplanet, with stellar jitter."""

import math

import numpy as np

rng = np.random.default_rng(103)
t_obs = np.sort(rng.uniform(0, 200, 35))  # days
rv_err = rng.uniform(1.5, 3.0, t_obs.size)  # m/s


def solve_kepler(M, e, tol=1e-12):
    E = M + e * math.sin(M)
    for _ in range(50):
        dE = (E - e * math.sin(E) - M) / (1 - e * math.cos(E))
        E -= dE
        if abs(dE) < tol:
            break
    return E


def rv_model(t, P, K, e, omega, tp, gamma):
    rv = []
    for ti in t:
        M = (2 * math.pi * (ti - tp) / P) % (2 * math.pi)
        E = solve_kepler(M, e)
        nu = 2 * math.atan2(math.sqrt(1 + e) * math.sin(E / 2), math.sqrt(1 - e) * math.cos(E / 2))
        w = math.radians(omega)
        rv.append(gamma + K * (math.cos(nu + w) + e * math.cos(w)))
    return np.array(rv)


rv_obs = rv_model(t_obs, 37.2, 24.0, 0.3, 65.0, 11.0, -3.0) + rng.normal(0, rv_err)
params = dict(P=37.0, K=22.0, e=0.26, omega=70.0, tp=11.8, gamma=-2.0, jitter=1.2)


def loss(params):
    orbit = {k: v for k, v in params.items() if k != "jitter"}
    resid = rv_obs - rv_model(t_obs, **orbit)
    sigma = np.hypot(rv_err, params["jitter"])
    return 0.5 * np.sum((resid / sigma) ** 2 + np.log(2 * np.pi * sigma**2))
