"""Mini U-Net with one skip connection, scored with Dice plus focal loss."""

import numpy as np
from scipy.signal import correlate2d

rng = np.random.default_rng(19)
yy, xx = np.mgrid[:12, :12]
mask = ((yy - 5) ** 2 + (xx - 7) ** 2 < 12).astype(np.float32)
image = (mask + 0.4 * rng.standard_normal((12, 12)))[None]

params = {
    "down": rng.standard_normal((3, 1, 3, 3)) * 0.4,
    "mid": rng.standard_normal((3, 3, 3, 3)) * 0.25,
    "head": rng.standard_normal(6) * 0.5,
    "bias": -0.4,
}


def conv_relu(x, kernels):
    maps = []
    for k in kernels:
        maps.append(sum(correlate2d(x[c], k[c], mode="same") for c in range(len(x))))
    return np.maximum(np.array(maps), 0)


def loss(params):
    skip = conv_relu(image, params["down"])
    pooled = skip.reshape(3, 6, 2, 6, 2).mean(axis=(2, 4))
    up = conv_relu(pooled, params["mid"]).repeat(2, axis=1).repeat(2, axis=2)
    logits = np.tensordot(params["head"], np.vstack([skip, up]), axes=1) + params["bias"]
    p = (1 / (1 + np.exp(-logits))).flatten()
    t = mask.flatten()

    dice = (2 * np.dot(p, t) + 1) / (p.sum() + t.sum() + 1)
    pt = np.where(t == 1, p, 1 - p)
    focal = np.mean(-((1 - pt) ** 2) * np.log(pt))
    return 1 - dice + focal
