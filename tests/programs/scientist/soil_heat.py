"""Estimate a soil thermal diffusivity profile from buried thermistor records."""

import numpy as np

rng = np.random.default_rng(109)
nz, dz, dt = 21, 0.04, 600.0  # -, m, s
z = np.arange(nz) * dz
knots = np.array([0.0, 0.15, 0.4, 0.8])
sensor_depths = [0.05, 0.10, 0.22, 0.35]
nsteps = 144


def run_model(log_kappa, amplitude, T_deep):
    z_face = 0.5 * (z[1:] + z[:-1])
    kappa = 1e-7 * np.exp(np.interp(z_face, knots, log_kappa))
    assert kappa.max() * dt / dz**2 < 0.5, "explicit scheme unstable"
    T = np.ones(nz) * T_deep
    records = []
    for n in range(1, nsteps + 1):
        T[0] = 14.0 + amplitude * np.sin(2 * np.pi * n * dt / 86400)
        flux = -kappa * (T[1:] - T[:-1]) / dz
        T[1:-1] -= dt / dz * (flux[1:] - flux[:-1])
        if n % 6 == 0:  # hourly logger
            records.append(np.interp(sensor_depths, z, T))
    return np.array(records)


T_obs = run_model(np.log([3.0, 5.0, 7.0, 7.5]), 8.0, 11.0) + rng.normal(0, 0.05, (24, 4))
T_obs[10:14, 2] = np.nan  # sensor dropout

params = [np.log([3.6, 4.4, 6.1, 8.0]), 7.5, 11.3]


def loss(params):
    misfit = run_model(*params) - T_obs
    return np.sqrt(np.nanmean(misfit**2))
