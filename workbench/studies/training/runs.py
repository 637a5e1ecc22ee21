"""Train a model, and keep what each layer did at each step."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from workbench.arrays.arguments import check_count
from workbench.arrays.trees import Tree, tree_leaves
from workbench.optim.transformations import GradientTransformation
from workbench.studies.slices import slice_through
from workbench.studies.training.findings import Finding, examine
from workbench.studies.training.model import FIGURES, Model, View, check_model
from workbench.studies.training.outcomes import Outcome
from workbench.studies.training.trainer import Trainer, seed_of
from workbench.studies.vectors import flatten


def train(
    model: Model,
    transformation: GradientTransformation,
    steps: int = 300,
    *,
    rng: int | np.random.Generator | None = 0,
    sharpness_every: int | None = None,
    progress: bool = True,
) -> "Run":
    """Take ``steps`` steps from the model's start, and give the `Run`. The model stays as it was.

    ``rng`` decides the batches and the loss's own random numbers. ``sharpness_every`` measures the
    Hessian's top eigenvalue at those steps. A run stops early where something is not finite, or at
    Ctrl-C, and holds what was finished.

    >>> from workbench.optim import sgd
    >>> run = train(Model(lambda w: w[0] ** 2, [1.0]), sgd(0.25), steps=3)
    >>> run.history.loss.values, run.params
    (array([1.      , 0.25    , 0.0625  , 0.015625]), array([0.125]))
    """
    check_model(model)
    steps = check_count("steps", steps, at_least=0)
    every = None if sharpness_every is None else check_count("sharpness_every", sharpness_every)
    trainer = Trainer(model._anew(), transformation, seed_of(rng), every)
    with tqdm(total=steps + 1, disable=not progress, delay=1, leave=False) as bar:
        try:
            trainer.reach(steps, bar.update)
        except KeyboardInterrupt:
            if not trainer.numbers:
                raise
            warnings.warn(f"Interrupted after {trainer.here.step} of {steps} steps.", stacklevel=2)
    return Run(trainer)


class Run:
    """What `train` returns. Printed, it says how the run went, and what is wrong."""

    def __init__(self, trainer: Trainer) -> None:
        self._model, self._outcome = trainer.model, Outcome(trainer)
        self._snapshots = trainer.snapshots
        self.history = _history(trainer)
        self._ends = self._outcome.first, self._outcome.last  # Now, before a global can change.

    @cached_property
    def params(self) -> Tree:
        """The last step's, in the form that they were given."""
        place = self._outcome.place
        return View(self._model, place.buffers).loss.as_given(place.point)

    @property
    def diverged(self) -> bool:
        """Whether it stopped being finite, ended well above its start, or is running away."""
        return self._outcome.diverged

    @cached_property
    def findings(self) -> list[Finding]:
        """What is wrong, layers first. Looking takes a few gradients, and up to three short runs."""
        self._warn_if_changed()
        return examine(self.history, self._outcome)

    def surface(self, *, points: int = 21) -> xr.Dataset:
        """The loss on the plane of the path's two main components, like `loss_slice`, with ``path``.

        The last finite step is at (0, 0). With minibatches, the loss is that of a fixed few of them.
        """
        self._warn_if_changed()
        view, kept = View(self._model, self._outcome.place.buffers), self._snapshots
        # Steps on the way to an overflow would leave the rest of the path no room.
        losses = self.history.loss.values
        sane = [k for k in kept if abs(losses[k]) <= 1e3 * (1 + abs(losses[0]))]
        steps = sane if len(sane) > 1 else list(kept)[:2]
        path = np.array([flatten(kept[k]) for k in steps])
        if len(steps) < 2 or path.shape[1] < 2 or not np.ptp(path, axis=0).any():
            raise ValueError("A surface needs a run that has moved, in at least two parameters.")
        surface = slice_through(view.value_and_grad, kept[steps[-1]], path, None, points)
        return surface.assign_coords(step=steps)

    def _warn_if_changed(self) -> None:
        place = self._outcome.place
        now = View(self._model, place.buffers).value(place.point)
        if self._outcome.is_finite and not np.isclose(now, self._ends[1], 1e-4, 0, equal_nan=True):
            warnings.warn(
                "Something that the loss reads has changed since this run, so its findings and "
                "surface are of another loss. Ask for them before the change.",
                stacklevel=4,
            )

    def __repr__(self) -> str:
        """One detach leaves many layers unused, for one reason."""
        repeats = [x for x in self.findings if x.kind == "unused"][1:]
        lines = [str(x) for x in self.findings if x not in repeats]
        lines += [f"Also unused: {', '.join(str(x.layer) for x in repeats)}."] if repeats else []
        return "\n".join([self._summary(), *lines])

    def _summary(self) -> str:
        last, outcome = self.history.isel(step=-1), self._outcome
        scores = "".join(
            f" {str(name).replace('_', ' ').capitalize()}: {float(x):.3g}."
            for name, x in last.items()
            if name not in ("loss", *FIGURES) and np.isfinite(x)
        )
        is_stuck = last.step >= 20 and outcome.fall < 0.05 * abs(outcome.first)
        verdict = (
            "It has hardly moved, and no rule says why." if is_stuck else "No rule finds a fault."
        )
        return (
            f"By step {int(last.step):,} the loss {'diverged' if self.diverged else 'went'} from "
            f"{outcome.first:.3g} to {outcome.last:.3g}.{scores}"
            f"{'' if self.findings else f' {verdict}'}"
        )


def _history(trainer: Trainer) -> xr.Dataset:
    model, count = trainer.model, trainer.here.step + 1
    rows: list[dict[str, Any]] = trainer.numbers[:count]
    if trainer.is_finite and "test_loss" not in rows[-1]:
        rows[-1] = rows[-1] | trainer.tested(trainer.here)
    tests = [f"test_{name}" for name in ("loss", *model._metrics) if model._tests]
    names = ["loss", *model._metrics, *tests, *["sharpness"] * bool(trainer.sharpness_every)]
    by_step = {name: ("step", [row.get(name, np.nan) for row in rows]) for name in names}
    sizes = np.array([x.size or 1 for x in tree_leaves(model._loss.start)])
    *squares, zeros = np.stack(trainer.figures[:count], axis=1)
    with np.errstate(all="ignore"):
        slopes, weights, moves = np.sqrt(squares)
        ratios = np.where(weights == 0, np.sign(moves), moves / weights)
    figures = zip(FIGURES, (slopes, weights, ratios, zeros / sizes), strict=True)
    by_layer = {name: (("step", "layer"), x[:, model._loss.order]) for name, x in figures}
    return xr.Dataset(by_step | by_layer, {"step": np.arange(count), "layer": model._layers})
