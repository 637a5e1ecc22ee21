"""A model is a loss, its parameters and its data. It is tried when it is made, so mistakes show there."""

import itertools
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from workbench.arrays.devices import beside, device_of, to_host
from workbench.arrays.trees import Tree, tree_flatten, tree_leaves, tree_map
from workbench.checks.checker import check_gradient
from workbench.checks.report import Report
from workbench.studies.frameworks import loss_of
from workbench.studies.frameworks.plain import Loss, Product
from workbench.studies.training.feeding import Batch, Feed, rows_in
from workbench.studies.training.generators import Draws, held_by, sources_of
from workbench.tracing.transforms.derivatives import Function

FIGURES = ("gradient_norm", "weight_norm", "update_ratio", "zero_gradients")
TAKEN = ("loss", "sharpness", "step", "layer", *FIGURES)
SAMPLE_ROWS, SAMPLE_BATCHES = 1024, 8


class Model:
    """``loss(params, *batch)`` in NumPy, CuPy, PyTorch or JAX, with the parameters to start from.

    ``params`` is a tree of arrays or tensors, or a ``torch.nn.Module``. It is copied now, and never
    changed. ``data`` is a tuple of arrays, which ``batch_size`` cuts into shuffled batches; or
    batches that can be gone through again, such as a ``DataLoader``; or None. ``metrics`` maps names
    to functions like ``loss``. ``gradient(params, *batch)`` is a hand-written backward pass, and
    ``loss`` may then be any code.

    >>> X = np.array([[1.0], [2.0]])
    >>> Model(lambda p, X, y: np.mean((X @ p["w"] - y) ** 2), {"w": np.zeros(1)}, (X, 3 * X[:, 0]))
    Model(parameters=1, layers=['w'])
    """

    def __init__(
        self,
        loss: Function,
        params: Tree,
        data: Any = None,
        *,
        batch_size: int | None = None,
        test_data: Any = None,
        metrics: Mapping[str, Function] | None = None,
        gradient: Function | None = None,
    ) -> None:
        if not (metrics is None or isinstance(metrics, Mapping)):
            raise ValueError('metrics must map names to functions, as in {"accuracy": accuracy}.')
        self._metrics = dict(metrics or {})
        functions = {"loss": loss} | {f"metrics[{k!r}]": f for k, f in self._metrics.items()}
        for name, f in (functions | ({} if gradient is None else {"gradient": gradient})).items():
            if not callable(f):
                raise ValueError(f"{name} must be a function of (params, *batch), not {f!r:.40}.")
        for name in self._metrics:
            if name in TAKEN or not isinstance(name, str) or name.startswith("test_"):
                raise ValueError(f"The history needs the name {name!r}. Rename that metric.")
        self._loss = loss_of(loss, params, "params", gradient)
        self._feed = Feed(data, "data", loss, batch_size)
        self._tests = None if test_data is None else Feed(test_data, "test_data", loss)
        self._is_random = True
        self._rehearse()

    def __repr__(self) -> str:
        size, names = sum(x.size for x in tree_leaves(self._loss.start)), self._layers
        shown = names if len(names) <= 8 else [*names[:4], "…", *names[-3:]]
        return f"Model(parameters={size:_}, layers={shown})"

    def check_gradient(self) -> Report:
        """The verdict on each layer's gradient at the start, on one batch. See `wb.check_gradient`."""
        return self._anew()._check

    @property
    def _layers(self) -> list[str]:
        return [self._loss.names[k] for k in self._loss.order]

    def _anew(self) -> "Model":
        """A copy that remembers nothing. Each study takes one, as the loss's globals may have changed."""
        other = object.__new__(Model)
        vars(other).update({k: x for k, x in vars(self).items() if k not in vars(Model)})
        other._loss = self._loss.anew()
        return other

    def _in_batches_of(self, size: int) -> "Model":
        other = self._anew()
        other._feed = Feed(self._feed.columns, "data", self._loss.f, size)
        return other

    def _draws(self, seed: int) -> Draws:
        things = self._loss.f, self._loss.by_hand, self._metrics, self._feed, self._tests
        return Draws(sources_of(*things) if self._is_random else [], seed)

    def _rehearse(self) -> None:
        loss, in_data, in_loss = self._loss, self._draws(0), self._draws(0)
        with in_data.borrowed(advances=False):
            batch = next(self._feed.endless(np.random.default_rng(0)))
            test = next(self._tests.once(self._feed.size), None) if self._tests else None
        if self._tests and test is None:
            raise ValueError("test_data gives no batch. Leave it out, or give it rows.")
        with in_loss.borrowed(advances=False), np.errstate(all="ignore"):
            with _blaming("The loss", batch):
                value = loss.value(loss.start, batch)
            has_state = self._has_state(batch)
            self._refuse_constant(batch)
            with _blaming("gradient" if loss.by_hand else "The loss's gradient", batch):
                slopes = loss.value_and_grad(loss.start, batch)[1]
            for name, f in self._metrics.items():
                with _blaming(f"The metric {name!r}", batch):
                    loss.number(loss.call(f, loss.start, batch, testing=True), f"Metric {name!r}")
            if test is not None:
                with _blaming("On test_data, the loss", test):
                    loss.call(loss.f, loss.start, test, testing=True)
        self._is_random = in_data.has_drawn or in_loss.has_drawn
        loss.is_pure = not (in_loss.has_drawn or has_state)
        if np.isfinite(value) and not any(x.any() for x in tree_leaves(slopes)):
            # The start may be a minimum, or dead. It is a mistake if there is no slope anywhere.
            is_flat = self._probes and not any(x.any() for probe in self._probes for x in probe)
            if is_flat and loss.by_hand is None:
                raise ValueError(
                    "The loss changes with its parameters, but its gradient is 0 everywhere. It goes "
                    "through argmax, rounding, a comparison or stop_gradient. Train on a smooth loss."
                )

    def _has_state(self, batch: Batch) -> bool:
        """Whether a call changes something outside the loss, such as a count of steps or a key."""
        loss, draws, values = self._loss, self._draws(0), []
        before = held_by(loss.f)
        for _ in range(2):
            with draws.borrowed(advances=False):
                values.append(loss.value(loss.start, batch))
        if differs := not np.isclose(values[0], values[1], rtol=1e-4, atol=0, equal_nan=True):
            warnings.warn(
                "Two calls of the loss with the same arguments differ, so it keeps a count or a key of "
                "its own. Checks and tests call it too and move that on, so runs will not repeat. Put "
                "what changes by step in the batches, or seed a key with np.random.randint(2**31).",
                stacklevel=4,
            )
        after = held_by(loss.f)
        return differs or len(before) != len(after) or not all(map(operator.is_, before, after))

    def _refuse_constant(self, batch: Batch) -> None:
        draws, values, start = self._draws(0), set(), self._loss.start
        far = (tree_map(lambda x, k=k: (k * x + k).astype(x.dtype), start) for k in (3, -3))
        for point in itertools.chain([start], _textbook_points(start), far):
            try:
                with draws.borrowed(advances=False):
                    values.add(float(self._loss.value(point, batch)))
            except (
                Exception
            ):  # The point is outside the loss's domain, so the loss has looked at it.
                return
            if len(values) > 1 or not np.isfinite(list(values)).all():
                return
        raise ValueError(
            "The loss ignores its parameters: it is the same whatever they are. It must compute from "
            "its first argument, and not from a network or arrays outside it."
        )

    @cached_property
    def _sample(self) -> list[Batch]:
        """A few fixed batches, on which losses at different points can be compared."""
        with self._draws(0).borrowed():
            batches = self._feed.epoch(np.random.default_rng(0))
            sample = [next(batches)]
            more = min(-(-SAMPLE_ROWS // rows_in(sample[0])), SAMPLE_BATCHES) - 1
            # A loader may not shuffle, and its first batches may all be of one class.
            count = self._feed.count(0) if self._feed.loader is not None else 0
            gap = min(max(count // (more + 1), 1), 16)
            return sample + list(itertools.islice(batches, gap - 1, gap * more, gap))

    @cached_property
    def _first_loss(self) -> float:
        return View(self).value(self._loss.start)

    @cached_property
    def _probes(self) -> list[list[np.ndarray]]:
        """The gradient's leaves at textbook starts, to compare the user's own with."""
        view, found = View(self), []
        for point in _textbook_points(self._loss.start):
            with suppress(Exception):  # The point may be outside the loss's domain.
                found.append(view.slopes(point))
        return found

    @cached_property
    def _check(self) -> Report:
        """The gradient at the start, on one batch, against finite differences."""
        view, batch = View(self), self._sample[0]
        (leaves, structure), order = tree_flatten(self._loss.start), self._loss.order

        def point(arrays: Sequence[Any]) -> Tree:
            return structure.unflatten(arrays[order.index(k)] for k in range(len(order)))

        def f(*arrays: Any) -> Any:
            with view.quietly():
                return view.loss.value(point(arrays), batch)

        def gradient(*arrays: Any) -> tuple[Any, ...]:
            with view.quietly():
                slopes = tree_leaves(view.loss.value_and_grad(point(arrays), batch)[1])
            return tuple(slopes[k] for k in order)

        f.argument_names = self._layers  # type: ignore[attr-defined]
        return check_gradient(f, *(leaves[k] for k in order), gradient=gradient)


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise ValueError(
            f"model is a {type(model).__name__}. Make one with wb.Model(loss, params, data)."
        )


class View:
    """A model's loss on its fixed sample. Each call gets the same random numbers, and changes nothing."""

    def __init__(self, model: Model, buffers: dict[str, Any] | None = None) -> None:
        self.loss, self._sample, self._draws = model._loss.fork(), model._sample, model._draws(0)
        if buffers:
            self.loss.buffers = buffers
        rows = np.array([rows_in(batch) for batch in self._sample])
        self._shares = (rows / rows.sum()).tolist()

    @contextmanager
    def quietly(self) -> Iterator[None]:
        with self._draws.borrowed(advances=False), watching(self.loss):
            yield

    def _mean(self, f: Callable[[Batch], Tree]) -> Tree:
        with self.quietly():
            total = None
            for share, batch in zip(self._shares, self._sample, strict=True):
                part = tree_map(lambda x, share=share: share * x, f(batch))
                total = part if total is None else tree_map(np.add, total, part)
            return total

    def value(self, point: Tree) -> float:
        return self._mean(lambda batch: float(self.loss.value(point, batch)))

    def value_and_grad(self, point: Tree) -> tuple[float, Tree]:
        value, slopes = self._mean(lambda batch: self.loss.value_and_grad(point, batch))
        return float(value), slopes

    def slopes(self, point: Tree) -> list[np.ndarray]:
        """The gradient's leaves, on the host."""
        return [to_host(x).astype(float) for x in tree_leaves(self.value_and_grad(point)[1])]

    def hessian_times(self, point: Tree) -> Product:
        with self.quietly():
            products = {id(x): self.loss.hessian_times(point, x) for x in self._sample}
        return lambda v: self._mean(lambda batch: products[id(batch)](v))


@contextmanager
def watching(loss: Loss) -> Iterator[None]:
    """An overflow is a result. And work goes to the card that holds the parameters."""
    with np.errstate(all="ignore"), device_of(*tree_leaves(loss.start)):
        yield


def _textbook_points(start: Tree) -> Iterator[Tree]:
    """Weights of variance 1 / fan-in, gains of 1 and small biases. Then positive ones: no ReLU is off."""
    rng = np.random.default_rng(0)

    def drawn(x: Any, *, is_positive: bool) -> Any:
        fan = x.size / min(x.shape[0], x.shape[-1]) if x.ndim > 1 and x.size else 100
        noise = rng.standard_normal(x.shape) / np.sqrt(fan)
        noise = abs(noise) / np.sqrt(fan) if is_positive else noise
        return beside((noise + (x.ndim < 2 and bool((x == 1).all()))).astype(x.dtype), x)

    for is_positive in (False, True):
        yield tree_map(partial(drawn, is_positive=is_positive), start)


@contextmanager
def _blaming(culprit: str, batch: Batch) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if str(error).startswith(("The loss ", "Metric ", "gradient must")):
            raise
        shapes = "".join(f", {tuple(getattr(x, 'shape', ())) or type(x).__name__}" for x in batch)
        raise ValueError(
            f"{culprit} raised {type(error).__name__} on the first batch, so nothing was trained. It "
            f"was called with (params{shapes}). {error!s:.500}"
        ) from error
