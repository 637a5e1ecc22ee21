"""Occam-style misfit for a 1-D magnetotelluric sounding over a layered earth."""

import numpy as np

rng = np.random.default_rng(106)
MU0 = 4e-7 * np.pi
freqs = np.logspace(-2, 3, 21)
thickness = np.geomspace(50, 4000, 9)  # m; the last layer is a half-space


def forward(rho):
    omega = 2 * np.pi * freqs
    Z = np.sqrt(1j * omega * MU0 * rho[-1])
    for j in range(len(thickness) - 1, -1, -1):
        k = np.sqrt(1j * omega * MU0 / rho[j])
        Zj = k * rho[j]
        th = np.tanh(k * thickness[j])
        Z = Zj * (Z + Zj * th) / (Zj + Z * th)
    return np.abs(Z) ** 2 / (omega * MU0), np.degrees(np.angle(Z))


rho_obs, phase_obs = forward(np.array([200, 200, 150, 20, 8, 10, 90, 400, 800, 1000.0]))
rho_obs *= 10 ** rng.normal(0, 0.02, freqs.size)
phase_obs += rng.normal(0, 1.5, freqs.size)

params = 2.0 + 0.3 * rng.standard_normal(10)  # log10 resistivity


def loss(m):
    rho_a, phase = forward(10**m)
    r = np.r_[np.log10(rho_a / rho_obs) / 0.02, (phase - phase_obs) / 1.5]
    roughness = np.sum(np.diff(m) ** 2)
    return r @ r / r.size + 2.0 * roughness
