"""The formulas of the compiler's benchmark. Each is written once, for NumPy, JAX and PyTorch alike.

``xp`` is the library. A loss weighs each entry of the result, so that no gradient is trivial.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

ROWS = {"axis": -1, "keepdims": True}


class Formula(NamedTuple):
    function: Callable[..., Any]
    # A letter for each argument: a table, a gain for each column, a mask, or labels of 0 and 1.
    arguments: str

    def loss(self, xp: Any) -> Callable[..., Any]:
        def loss(*arguments: Any) -> Any:
            if "l" in self.arguments:
                return self.function(xp, *arguments).mean()
            return (self.function(xp, *arguments[:-1]) * arguments[-1]).mean()

        return loss

    @property
    def argnums(self) -> tuple[int, ...]:
        return tuple(k for k, letter in enumerate(self.arguments) if letter in "tg")

    def example(self, shape: tuple[int, int]) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        made = {
            "t": lambda: rng.standard_normal(shape, np.float32),
            "g": lambda: rng.uniform(0.5, 1.5, shape[1]).astype(np.float32),
            "m": lambda: (rng.random(shape) < 0.8) | (np.arange(shape[1]) == 0),
            "l": lambda: (rng.random(shape) < 0.1).astype(np.float32),
        }
        return [
            made[letter]() for letter in self.arguments + ("" if "l" in self.arguments else "t")
        ]


def layer_norm(xp: Any, x: Any, gain: Any) -> Any:
    centred = x - x.mean(**ROWS)
    return gain * centred / xp.sqrt((centred**2).mean(**ROWS) + 1e-5)


def rms_norm(xp: Any, x: Any, gain: Any) -> Any:
    return gain * x / xp.sqrt((x**2).mean(**ROWS) + 1e-6)


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def swiglu(xp: Any, gate: Any, x: Any) -> Any:
    return gate / (1 + xp.exp(-gate)) * x


def masked_softmax(xp: Any, x: Any, mask: Any) -> Any:
    z = xp.where(mask, x, -math.inf)
    powers = xp.exp(z - xp.amax(z, **ROWS))
    return powers / powers.sum(**ROWS)


def focal_loss(xp: Any, x: Any, labels: Any) -> Any:
    z = x - xp.amax(x, **ROWS)
    log_p = z - xp.log(xp.exp(z).sum(**ROWS))
    return -(labels * (1 - xp.exp(log_p)) ** 2 * log_p).sum(axis=-1)


TUNED = {
    "Layer norm": Formula(layer_norm, "tg"),
    "RMS norm": Formula(rms_norm, "tg"),
    "GELU": Formula(gelu, "t"),
    "SwiGLU": Formula(swiglu, "tt"),
    "Masked softmax": Formula(masked_softmax, "tm"),
    "Focal loss": Formula(focal_loss, "tl"),
}


def adam(xp: Any, w: Any, g: Any, mu: Any, nu: Any, count: Any) -> tuple[Any, ...]:
    mu, nu = 0.9 * mu + 0.1 * g, 0.999 * nu + 0.001 * g**2
    step = mu / (1 - 0.9**count) / (xp.sqrt(nu / (1 - 0.999**count)) + 1e-8)
    return w - 1e-3 * step, mu, nu


# A language model chose these with no sight of the compiler, which is not tuned on them.


def cosine_distance(xp: Any, a: Any, b: Any) -> Any:
    """Between paired embeddings, one pair to a row."""
    norm_a = xp.sqrt((a**2).sum(**ROWS))
    norm_b = xp.sqrt((b**2).sum(**ROWS))
    return 1 - (a * b).sum(**ROWS) / (norm_a * norm_b + 1e-8)


def huber_loss(xp: Any, prediction: Any, target: Any) -> Any:
    """Quadratic for errors below 1, and linear beyond."""
    error = xp.abs(prediction - target)
    return xp.where(error < 1, 0.5 * error**2, error - 0.5)


def gaussian_kl(xp: Any, mu: Any, log_var: Any) -> Any:
    """A variational autoencoder's regulariser: the divergence from a standard normal prior."""
    return -0.5 * (1 + log_var - mu**2 - xp.exp(log_var)).sum(**ROWS)


def dice_loss(xp: Any, logits: Any, labels: Any) -> Any:
    """Segmentation's soft overlap, for each class (a column) over all the pixels (the rows)."""
    p = 1 / (1 + xp.exp(-logits))
    overlap = (p * labels).sum(axis=0)
    return 1 - (2 * overlap + 1) / (p.sum(axis=0) + labels.sum(axis=0) + 1)


def lstm_cell(xp: Any, i: Any, f: Any, g: Any, o: Any, cell: Any) -> Any:
    """The next hidden state, from the four gates' pre-activations and the last cell state."""

    def sigmoid(x: Any) -> Any:
        return 1 / (1 + xp.exp(-x))

    cell = sigmoid(f) * cell + sigmoid(i) * xp.tanh(g)
    return sigmoid(o) * xp.tanh(cell)


UNTUNED = {
    "Cosine distance": Formula(cosine_distance, "tt"),
    "Huber loss": Formula(huber_loss, "tt"),
    "Gaussian KL": Formula(gaussian_kl, "tt"),
    "Dice loss": Formula(dice_loss, "tl"),
    "LSTM cell": Formula(lstm_cell, "ttttt"),
}
