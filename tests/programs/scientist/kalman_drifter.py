"""Kalman filter negative log-likelihood for an ocean drifter track with missing GPS fixes."""

import numpy as np

rng = np.random.default_rng(101)
dt = 1.0
vel = np.cumsum(0.1 * rng.standard_normal((50, 2)), axis=0)
fixes = np.cumsum(vel, axis=0) * dt + 0.4 * rng.standard_normal((50, 2))
fixes[[7, 8, 23, 41]] = np.nan

params = {"tau": 15.0, "q": 0.02, "sigma_gps": np.array([0.5, 0.35])}


def loss(params):
    F = np.eye(4)
    F[0, 2] = F[1, 3] = dt
    F[2, 2] = F[3, 3] = np.exp(-dt / params["tau"])
    Q = params["q"] * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(2))
    R = np.diag(params["sigma_gps"] ** 2)
    H = np.eye(2, 4)

    x = np.zeros(4)
    P = 4.0 * np.eye(4)
    ll = 0.0
    for z in fixes:
        x = F @ x
        P = F @ P @ F.T + Q
        if np.isnan(z).any():
            continue
        v = z - H @ x
        S = H @ P @ H.T + R
        Sinv = np.linalg.inv(S)
        K = P @ H.T @ Sinv
        x += K @ v
        P = (np.eye(4) - K @ H) @ P
        ll -= 0.5 * (v @ Sinv @ v + np.log(np.linalg.det(2 * np.pi * S)))
    return -ll
