"""Conv - ReLU - max pool - linear classifier on tiny images."""

import numpy as np

rng = np.random.default_rng(2)
images = rng.standard_normal((3, 2, 6, 6))
labels = np.array([2, 0, 1])

params = {
    "Wc": rng.standard_normal((3, 2, 3, 3)) * 0.3,
    "bc": rng.standard_normal(3) * 0.1,
    "Wf": rng.standard_normal((27, 3)) * 0.2,
    "bf": rng.standard_normal(3) * 0.1,
}


def conv_forward(x, w, b, conv_param):
    stride, pad = conv_param["stride"], conv_param["pad"]
    N, C, H, W = x.shape
    F, _, HH, WW = w.shape
    H_out = int(1 + (H + 2 * pad - HH) / stride)
    W_out = int(1 + (W + 2 * pad - WW) / stride)
    xp = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)), "constant")
    out = np.zeros((N, F, H_out, W_out))
    for n in range(N):
        for f in range(F):
            for i in range(H_out):
                for j in range(W_out):
                    window = xp[n, :, i * stride : i * stride + HH, j * stride : j * stride + WW]
                    out[n, f, i, j] = np.sum(window * w[f]) + b[f]
    return out


def max_pool(x, size=2):
    N, C, H, W = x.shape
    out = np.zeros((N, C, H // size, W // size))
    for i in range(H // size):
        for j in range(W // size):
            patch = x[:, :, i * size : (i + 1) * size, j * size : (j + 1) * size]
            out[:, :, i, j] = np.amax(patch, axis=(2, 3))
    return out


def loss(params):
    h = conv_forward(images, params["Wc"], params["bc"], {"stride": 1, "pad": 1})
    h = max_pool(np.maximum(0, h))
    scores = h.reshape(len(h), -1) @ params["Wf"] + params["bf"]
    log_probs = scores - np.log(np.exp(scores).sum(1))[:, None]
    return -log_probs[np.arange(len(labels)), labels].mean()
