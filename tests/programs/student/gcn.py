"""Two-layer graph convolutional network for semi-supervised node classification."""

import numpy as np

rng = np.random.default_rng(16)
num_nodes = 14
edges = np.argwhere(np.triu(rng.random((num_nodes, num_nodes)) < 0.25, k=1))
loops = np.arange(num_nodes)
src = np.concatenate([edges[:, 0], edges[:, 1], loops])
dst = np.concatenate([edges[:, 1], edges[:, 0], loops])
feats = rng.normal(size=(num_nodes, 6))
labels = rng.integers(3, size=num_nodes)
train_mask = np.arange(num_nodes) % 2 == 0

params = [rng.uniform(-0.7, 0.7, (6, 8)), rng.uniform(-0.7, 0.7, (8, 3))]


def gcn_layer(h, W):
    deg = np.bincount(dst)
    h = h @ W
    messages = h[src] / np.sqrt(deg[src] * deg[dst])[:, np.newaxis]
    out = np.zeros(h.shape)
    np.add.at(out, dst, messages)
    return out


def loss(params):
    h = gcn_layer(feats, params[0])
    h = np.maximum(h, 0.2 * h)
    logits = gcn_layer(h, params[1])[train_mask]
    logits = logits - logits.max(1)[:, None]
    correct = logits[np.arange(len(logits)), labels[train_mask]]
    ce = np.log(np.exp(logits).sum(1)) - correct
    return (ce.mean() + 5e-4 * (params[0] ** 2).sum()).item()
