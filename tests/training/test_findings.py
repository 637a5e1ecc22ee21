"""Each kind of finding catches a planted fault, and varied healthy runs give none."""

import numpy as np
import pytest

import workbench as wb
from tests.support.cases import further
from tests.support.networks import (
    backward,
    blobs,
    framework,
    loss_in,
    module_loss,
    relu,
    sigmoid,
    weights,
)
from workbench import optim

DATA, DEEP = blobs(192), (5, *[12] * 8, 3)


def mlp(
    optimizer, sizes=(5, 12, 12, 3), bend=None, scale=1.0, more=(), data=DATA, steps=150, **options
):
    params = weights(sizes, scale) | dict(more)
    return wb.train(
        wb.Model(options.pop("loss", loss_in(np, bend)), params, data, **options), optimizer, steps
    )


def with_a_gap():
    X = DATA[0].copy()
    X[100, 2] = np.nan
    return X, DATA[1]


def with_a_norm(p, X, y):
    return loss_in(np)(p, X, y) + np.sqrt(np.sum(p["b2"] ** 2))


def doubled(*args):
    return backward(*args) | {"b1": 2 * backward(*args)["b1"]}


def regression(rate):
    X, y = DATA
    return wb.train(
        wb.Model(lambda w, X, y: np.mean((X @ w - y) ** 2), np.zeros(5), (X, y)),
        optim.sgd(rate),
        200,
    )


SICK = {
    "deep sigmoid": ("vanishing", "W1", lambda: mlp(optim.sgd(0.1), DEEP, sigmoid)),
    "tiny start": ("vanishing", "W", lambda: mlp(optim.sgd(0.1), DEEP, relu, 0.1)),
    "decayed away": (
        "vanishing",
        "W1",
        lambda: mlp(optim.chain(optim.add_decayed_weights(2.0), optim.sgd(0.1))),
    ),
    "large start": ("exploding", "W", lambda: mlp(optim.adam(1e-3), DEEP, relu, 5)),
    "chaotic tanh": ("exploding", "W1", lambda: mlp(optim.sgd(0.01), DEEP, scale=12)),
    "born dead": (
        "dead",
        "W2",
        lambda: mlp(optim.sgd(0.1), bend=relu, more={"b2": np.full(12, -20.0)}),
    ),
    "first layer dead": (
        "dead",
        "W1",
        lambda: mlp(optim.sgd(0.1), bend=relu, more={"b1": np.where(np.arange(12) < 10, -20.0, 0)}),
    ),
    "killed": ("dead", "W", lambda: mlp(optim.adam(0.7), (5, 16, 16, 16, 3), relu, batch_size=16)),
    "forgotten": ("unused", "skip", lambda: mlp(optim.adamw(0.01), more={"skip": np.ones((5, 3))})),
    "overshoots": ("rate too high", None, lambda: regression(0.6)),
    "bounces": ("rate too high", None, lambda: mlp(optim.adam(3.0), batch_size=32)),
    "crawls": ("rate too low", None, lambda: mlp(optim.sgd(1e-5))),
    "Adam crawls": ("rate too low", None, lambda: mlp(optim.adam(1e-7), batch_size=32)),
    "overflows": ("not finite", None, lambda: regression(1e3)),
    "a gap in the data": (
        "not finite",
        None,
        lambda: mlp(optim.sgd(0.1), data=with_a_gap(), batch_size=16),
    ),
    "the norm of zeros": ("not finite", "b2", lambda: mlp(optim.sgd(0.1), loss=with_a_norm)),
    "a doubled bias": (
        "wrong gradient",
        "b1",
        lambda: mlp(optim.sgd(0.1), (5, 8, 3), gradient=doubled),
    ),
}


@pytest.mark.parametrize("name", SICK)
def test_a_planted_fault_is_found_with_its_layer(name):
    kind, layer, train = SICK[name]
    findings = train().findings
    (found,) = (x for x in findings if x.kind == kind)
    assert found.layer.startswith(layer) if layer else found.layer is None
    assert (found.layer or "") in found.text
    assert {x.kind for x in findings} <= {kind, "rate too high"}
    if name == "a gap in the data":
        assert [x.text.count("data[0] holds NaN") for x in findings] == [1]


def in_torch(build, shape, optimizer, whole=False):
    torch = framework("torch")
    torch.manual_seed(0)
    X = torch.randint(500, (256, *shape)) if whole else torch.randn(256, *shape)
    y = (X.flatten(1)[:, 0] % 3 if whole else X.flatten(1)[:, :3].argmax(1)).long()
    return wb.train(wb.Model(module_loss, build(torch.nn), (X, y), batch_size=32), optimizer, 120)


def hinge(w, X, y):
    return np.mean(np.maximum(0, 1 - np.sign(X[:, 0]) * ((X + np.sign(X)) @ w)))


def autoencoder(p, X, y):
    return np.mean((np.tanh(X @ p["W1"] + p["b1"]) @ p["W2"] + p["b2"] - X) ** 2)


def gaussian(p, X, y):
    return np.mean(((X / 50 - p["mean"]) / np.exp(p["log"])) ** 2 / 2 + p["log"])


def recurrent(nn):
    class Last(nn.Module):
        def forward(self, pair):
            return pair[0][:, -1]

    return nn.Sequential(nn.LSTM(3, 16, batch_first=True), Last(), nn.Linear(16, 3))


def network(optimizer, data="spiral", **options):
    return wb.train(wb.problems.network(data, **options), optimizer, 200)


HEALTHY = {
    "tanh": lambda: mlp(optim.sgd(0.2)),
    "relu, small batches": lambda: mlp(optim.sgd(0.03, 0.9), bend=relu, scale=1.4, batch_size=8),
    "one row at a time": lambda: mlp(optim.sgd(0.02), bend=relu, batch_size=1),
    "deep relu": lambda: mlp(optim.adam(3e-3), DEEP, relu, 1.4, batch_size=32),
    "deep tanh": lambda: mlp(optim.sgd(0.05), DEEP),
    "shallow sigmoid": lambda: mlp(optim.adagrad(0.3), (5, 12, 3), sigmoid),
    "by hand": lambda: mlp(optim.rmsprop(0.01), (5, 8, 3), gradient=backward, batch_size=32),
    "warm-up": lambda: mlp(optim.adamw(optim.warmup_cosine_decay_schedule(0, 0.01, 50, 150))),
    "least squares": lambda: regression(0.05),
    "hinge": lambda: wb.train(wb.Model(hinge, np.zeros(5), DATA), optim.sgd(0.5)),
    "autoencoder": lambda: mlp(optim.adam(0.01), (5, 3, 5), loss=autoencoder, batch_size=64),
    "a negative loss": lambda: wb.train(
        wb.Model(gaussian, {"mean": np.zeros(5), "log": np.zeros(5)}, DATA), optim.adam(0.02)
    ),
    "digits": lambda: network(optim.adam(0.003), "digits", activation="relu", batch_size=64),
    "layer norm": lambda: network(optim.adam(0.01), normalize=True, depth=6, activation="relu"),
    "rings": lambda: network(optim.sgd(0.1, 0.9), "rings", activation="relu", loss="squared error"),
    "batch norm": lambda: in_torch(
        lambda nn: nn.Sequential(
            nn.Linear(6, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.5), nn.Linear(32, 3)
        ),
        (6,),
        optim.sgd(0.1, 0.9),
    ),
    "convolution": lambda: in_torch(
        lambda nn: nn.Sequential(
            nn.Conv2d(1, 8, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(32, 3),
        ),
        (1, 4, 4),
        optim.adam(0.01),
    ),
    "embedding": lambda: in_torch(
        lambda nn: nn.Sequential(nn.Embedding(5000, 8), nn.Flatten(), nn.Linear(16, 3)),
        (2,),
        optim.adam(0.02),
        whole=True,
    ),
    "LSTM": lambda: in_torch(recurrent, (3, 3), optim.adam(0.01)),
    "transformer": lambda: in_torch(
        lambda nn: nn.Sequential(
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Flatten(), nn.Linear(32, 3)
        ),
        (4, 8),
        optim.adamw(3e-3),
    ),
}


@pytest.mark.parametrize(
    "name", [*[*HEALTHY][::3], *further(*(x for k, x in enumerate(HEALTHY) if k % 3))]
)
def test_a_healthy_run_gives_no_finding(name):
    run = HEALTHY[name]()
    assert (run.findings, run.diverged) == ([], False)
    assert "No rule finds a fault" in repr(run)
