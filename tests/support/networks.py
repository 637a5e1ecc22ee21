"""One small network, written in NumPy, by hand, in PyTorch and in JAX, on the same weights."""

import importlib
from itertools import pairwise

import numpy as np

from tests.support.tools import missing


def framework(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        missing(f"Needs {name}.")


def blobs(rows=96, features=5, classes=3, seed=0, dtype=np.float64):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    X = rng.normal(size=(classes, features))[y] + 0.8 * rng.normal(size=(rows, features))
    return X.astype(dtype), y


def weights(sizes=(5, 8, 3), scale=1.0, seed=1, dtype=np.float64):
    rng, params = np.random.default_rng(seed), {}
    for k, (m, n) in enumerate(pairwise(sizes), start=1):
        params[f"W{k}"] = (scale * rng.normal(size=(m, n)) / m**0.5).astype(dtype)
        params[f"b{k}"] = np.zeros(n, dtype)
    return params


def loss_in(xp, bend=None):
    """The mean cross entropy, in NumPy or in ``jax.numpy``."""

    def loss(p, X, y):
        depth = sum(name.startswith("W") for name in p)
        for k in range(1, depth):
            X = (bend or xp.tanh)(X @ p[f"W{k}"] + p[f"b{k}"])
        z = X @ p[f"W{depth}"] + p[f"b{depth}"]
        z = z - xp.max(z, axis=1, keepdims=True)
        return xp.mean(xp.log(xp.sum(xp.exp(z), axis=1)) - z[xp.arange(len(y)), y])

    return loss


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def backward(p, X, y):
    h = np.tanh(X @ p["W1"] + p["b1"])
    z = h @ p["W2"] + p["b2"]
    dz = np.exp(z - z.max(axis=1, keepdims=True))
    dz /= dz.sum(axis=1, keepdims=True)
    dz[np.arange(len(y)), y] -= 1
    dz /= len(y)
    da = dz @ p["W2"].T * (1 - h**2)
    return {"W1": X.T @ da, "b1": da.sum(0), "W2": h.T @ dz, "b2": dz.sum(0)}


def module_of(params):
    torch, layers = framework("torch"), []
    for k in range(1, len(params) // 2 + 1):
        W, b = (torch.tensor(params[f"{x}{k}"]) for x in "Wb")
        layers += [torch.nn.Linear(*W.shape, dtype=W.dtype), torch.nn.Tanh()]
        layers[-2].load_state_dict({"weight": W.T, "bias": b})
    return torch.nn.Sequential(*layers[:-1])


def module_loss(net, X, y):
    return framework("torch").nn.functional.cross_entropy(net(X), y)


def tensor_loss(p, X, y):
    z = (X @ p["W1"] + p["b1"]).tanh() @ p["W2"] + p["b2"]
    return framework("torch").nn.functional.cross_entropy(z, y)


def written_in(name, dtype=np.float64):
    """The loss, the parameters, the data and the keywords of a `Model`."""
    params, data = weights(dtype=dtype), blobs(dtype=dtype)
    if name == "jax":
        jax = framework("jax")
        with jax.enable_x64(dtype == np.float64):
            params = {key: jax.numpy.asarray(x) for key, x in params.items()}
            return loss_in(jax.numpy), params, tuple(map(jax.numpy.asarray, data)), {}
    if name in ("module", "tensors"):
        tensor = framework("torch").tensor
        if name == "module":
            return module_loss, module_of(params), tuple(map(tensor, data)), {}
        return tensor_loss, {k: tensor(x) for k, x in params.items()}, tuple(map(tensor, data)), {}
    return loss_in(np), params, data, {"gradient": backward} if name == "by hand" else {}
