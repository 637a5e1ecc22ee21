"""Neural style transfer objective (content, style and total variation) for a tiny image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

rng = np.random.default_rng(14)
content_img = rng.random((3, 8, 8))
style_img = rng.random((3, 8, 8))
filters = [rng.normal(0, 0.3, (4, 3, 3, 3)), rng.normal(0, 0.3, (5, 4, 3, 3))]
style_weights = [20.0, 5.0]

params = content_img + 0.2 * rng.normal(size=content_img.shape)


def extract_features(img):
    feats = []
    for w in filters:
        patches = sliding_window_view(img, (3, 3), axis=(1, 2))
        img = np.einsum("chwij,fcij->fhw", patches, w).clip(min=0)
        feats.append(img)
    return feats


def gram_matrix(f):
    F = f.reshape(f.shape[0], -1)
    return F.dot(F.T) / f.size


content_target = extract_features(content_img)[-1]
style_targets = [gram_matrix(f) for f in extract_features(style_img)]


def loss(img):
    feats = extract_features(img)
    content = np.sum((feats[-1] - content_target) ** 2)
    style = 0
    for f, target, weight in zip(feats, style_targets, style_weights):
        style += weight * np.sum((gram_matrix(f) - target) ** 2)
    tv = np.sum(np.diff(img, axis=1) ** 2) + np.sum(np.diff(img, axis=2) ** 2)
    return 0.1 * content + style + 0.02 * tv
