"""How a run ended. A batch's loss is noisy, so its ends are compared on the model's fixed sample."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.optim.transformations import GradientTransformation
from workbench.studies.training.model import Model, View
from workbench.studies.training.trainer import Trainer

MARGIN = 0.1  # A loss that ends this share above its start has diverged.


class Trial(NamedTuple):
    losses: np.ndarray
    last: float
    fall: float
    diverged: bool


class Outcome:
    def __init__(self, trainer: Trainer) -> None:
        self.model, self.transformation, self.seed = (
            trainer.model,
            trainer.transformation,
            trainer.seed,
        )
        self.place, self.batch, self.is_finite = trainer.here, trainer.batch, trainer.is_finite
        self.trials = trainer.trials
        self.losses = np.array([row["loss"] for row in trainer.numbers[: self.place.step + 1]])

    @classmethod
    def of(
        cls, model: Model, transformation: GradientTransformation, steps: int, seed: int
    ) -> "Outcome":
        """That of a run which nothing watches."""
        trainer = Trainer(model, transformation, seed, watches=False)
        trainer.reach(steps)
        return cls(trainer)

    def summary(self) -> Trial:
        return Trial(self.losses, self.last, self.fall, self.diverged)

    @cached_property
    def first(self) -> float:
        return self.model._first_loss

    @cached_property
    def last(self) -> float:
        if not self.is_finite:
            return float(self.losses[-1])
        return View(self.model, self.place.buffers).value(self.place.point)

    @property
    def fall(self) -> float:
        return self.first - self.last if self.is_finite else -np.inf

    @cached_property
    def diverged(self) -> bool:
        rises = np.diff(self.losses[-8:] if self.is_finite else [0])
        # Each of the last steps went further uphill than the one before.
        runs_away = len(rises) == 7 and rises[0] > 0 and (np.diff(rises) > 0).all()
        has_risen = not self.fall >= -MARGIN * abs(self.first)
        return bool(has_risen or (runs_away and self.last > self.first))
