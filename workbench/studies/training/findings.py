"""What is wrong with a run, in which layer, and what to do about it.

No size of a gradient is wrong in itself. So each rule compares: one layer with the others, the user's
start with a textbook one, or the run with a short one at another rate.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from workbench.arrays.devices import to_host
from workbench.arrays.trees import named_leaves, tree_leaves
from workbench.checks.precision.checker import culprit_in
from workbench.optim.transformations import chain, scale
from workbench.studies.frameworks.plain import Loss
from workbench.studies.training.model import View
from workbench.studies.training.outcomes import Outcome, Trial

TRIAL_STEPS = 100


@dataclass(frozen=True)
class Finding:
    """One fault: its ``kind``, its ``layer`` or None, and a ``text`` with the evidence and a repair."""

    kind: str
    layer: str | None
    text: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


@np.errstate(all="ignore")
def examine(history: xr.Dataset, outcome: Outcome) -> list[Finding]:
    case = Case(history, outcome)
    if not outcome.is_finite and not outcome.place.step:
        return [*case.not_finite()]
    found = [*case.wrong_gradient(), *case.unused(), *case.exploding()]
    if not outcome.is_finite and (case.has_blown_up or not case.bad_input()):
        found += case.too_high()
    if not outcome.is_finite:
        return [*found, *case.not_finite()]
    if decayed := [*case.decayed()]:
        return found + decayed
    # A blow-up leaves dead and saturated units behind. So does a signal that has vanished, where the
    # least bias turns a unit off. And a wrong gradient makes any rate look bad.
    found += [] if outcome.diverged else [*case.vanishing()] or [*case.dead()]
    found += [] if any(x.kind == "wrong gradient" for x in found) else case.too_high()
    found += [] if any(x.kind != "unused" for x in found) else case.too_low()
    if "test_loss" in history and not np.isfinite(tested := history.test_loss.values[-1]):
        text = f"The test loss is {tested}, though the loss is finite. Look for a NaN in test_data."
        found.append(Finding("not finite", None, text))
    return found


class Case:
    """Arrays here are in the order of the layers."""

    def __init__(self, history: xr.Dataset, outcome: Outcome) -> None:
        self.outcome, self.model, self.names = outcome, outcome.model, outcome.model._layers
        self.history, self.norms = history, history.gradient_norm.values
        self.steps, self.size = outcome.place.step, np.abs(outcome.first)
        self.probes = [self._ordered(slopes) for slopes in self.model._probes]
        self.start = self._ordered(tree_leaves(self.model._loss.start))
        # A bias before a normalisation rightly has no gradient, so layers are judged by their matrices.
        self.matrices = [k for k, x in enumerate(self.start) if x.ndim > 1]
        losses = outcome.losses[np.isfinite(outcome.losses)]
        sizes = np.linalg.norm(history.weight_norm.values, axis=1)
        has_leapt = (sizes[1:] > 30 * np.maximum(sizes[:-1], 1)).any() and not outcome.is_finite
        self.has_blown_up = bool(has_leapt or (abs(losses) > 100 * self.size).any())

    def _ordered(self, leaves: list) -> list:
        return [leaves[k] for k in self.model._loss.order]

    def _listed(self, layers: list[int]) -> str:
        names = [self.names[k] for k in layers]
        return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")

    def _trial(self, factor: float) -> Trial:
        ours = self.outcome
        steps = TRIAL_STEPS if self.steps > TRIAL_STEPS or not ours.is_finite else self.steps
        if (factor, steps) not in ours.trials:
            scaled = chain(ours.transformation, scale(factor))
            ours.trials[factor, steps] = Outcome.of(self.model, scaled, steps, ours.seed).summary()
        return ours.trials[factor, steps]

    def wrong_gradient(self) -> Iterator[Finding]:
        if self.model._loss.by_hand is not None:
            for name, leaf in self.model._check.leaves.items():
                if leaf.verdict == "wrong":
                    repair = f"Mend the lines of the backward pass that lead to {name}."
                    yield Finding("wrong gradient", name, f"{leaf.diagnosis} {repair}")

    def unused(self) -> Iterator[Finding]:
        wrong = {x.layer for x in self.wrong_gradient()}
        for k, name in enumerate(self.names):
            is_idle = self.probes and not any(probe[k].any() for probe in self.probes)
            if is_idle and self.start[k].size and not self.norms[:, k].any() and name not in wrong:
                yield Finding(
                    "unused",
                    name,
                    f"The gradient of {name} is 0 at every step, and from other starts too, so the "
                    "loss does not reach it. Use it in the forward pass, look for a detach or "
                    "stop_gradient after it, or remove it.",
                )

    def exploding(self) -> Iterator[Finding]:
        if not self.matrices or not self.probes:
            return
        usual = max(np.linalg.norm(x) for x in self.probes[0])
        first, k = self.norms[0], int(np.argmax(self.norms[0]))
        repair = "Start with smaller weights, of variance 1 / fan-in, or normalise between layers"
        has_trained = not self.outcome.diverged and self.outcome.last < 1e-3 * self.size
        early, late = max(self.matrices, key=first.__getitem__), self.matrices[-1]
        if first[k] > 100 * usual > 0 and len(self.matrices) > 1:
            evidence = f"{first[k] / usual:.2g} times any layer's from a textbook start"
        elif first[early] > 1e3 * first[late] > 1e-3 * usual and not has_trained:
            k, evidence = (
                early,
                f"{first[early] / first[late]:.2g} times that of {self.names[late]}",
            )
        else:
            return
        yield Finding(
            "exploding",
            self.names[k],
            f"At the start, the gradient of {self.names[k]} has a norm of {first[k]:.2g}, which is "
            f"{evidence}. {repair}. clip_by_global_norm limits the damage.",
        )

    def decayed(self) -> Iterator[Finding]:
        first, last = self.history.weight_norm.values[[0, -1]]
        gone = [k for k in self.matrices if last[k] < 1e-3 * first[k]]
        if len(gone) > 1 and self.outcome.fall < 0.5 * self.size:
            yield Finding(
                "vanishing",
                self.names[gone[0]],
                f"The weights of {self._listed(gone)} have shrunk to under a thousandth of their size, "
                "so no gradient passes through them. Lower the weight decay or the penalty.",
            )

    def vanishing(self) -> Iterator[Finding]:
        # At first, since in a run that is stuck the last layers soon settle and have no gradient
        # either. But not only at step 0, where a layer behind one of zeros has none.
        early = self.norms[:3].max(axis=0)
        shares, fall = early / early.max(), self.outcome.fall / self.size
        # Adam moves a layer however faint its gradient is. That is no fault while the loss falls.
        is_still = self.history.update_ratio.values.sum(axis=0) < 0.02
        is_harmful = (fall < 0.15) | (is_still & (fall < 0.9))
        limits = np.where(is_harmful & (self.steps >= 20), 2e-3, np.where(is_still, 1e-4, 0))
        if faint := [k for k in self.matrices if 0 < shares[k] < limits[k]]:
            k, top = min(faint, key=shares.__getitem__), int(np.argmax(shares))
            others = self._listed([j for j in faint if j != k])
            yield Finding(
                "vanishing",
                self.names[k],
                f"The gradient of {self.names[k]} is {shares[k]:.0e} of that of {self.names[top]}, so "
                f"it hardly learns.{others and f' It is faint in {others} too.'} Replace any sigmoid "
                "with tanh or ReLU, start with weights of variance 1 / fan-in, or normalise between layers.",
            )

    def dead(self) -> Iterator[Finding]:
        place = self.outcome.place
        if not self.probes or self.history.zero_gradients.values[-1].max() < 0.5:
            return
        now = self._ordered(View(self.model, place.buffers).slopes(place.point))
        # Rows that no batch looks up, and pixels that are always 0, are idle from any start.
        shares = [_dead_share(x, usual) for x, usual in zip(now, self.probes[0], strict=True)]
        # A margin that every row has cleared gives no gradient either, and that is success.
        has_trained = self.outcome.fall > 0.9 * self.size
        dead = [k for k, share in enumerate(shares) if share >= (0.8 if has_trained else 0.55)]
        if not dead or (has_trained and self.history.loss.values[-1] < 1e-3 * self.size):
            return
        # Dead units starve the layer that reads them, and if all are dead, every layer before them.
        worst = [k for k in dead if shares[k] >= max(shares) - 0.02]
        matrices = [k for k in worst if k in self.matrices] or worst
        k = matrices[-2 if len(matrices) > 1 else -1]
        was_born_so = self.history.zero_gradients.values[0, k] >= 0.9 * shares[k]
        repair = (
            "They were so from the start: centre and scale the inputs, and begin with biases of 0"
            if was_born_so
            else "They died in training: lower the learning rate"
        )
        yield Finding(
            "dead",
            self.names[k],
            f"{shares[k]:.0%} of the units of {self.names[k]} get no gradient from any row, so they "
            f"cannot recover. {repair}. Unlike a ReLU or a tanh, a leaky ReLU is nowhere flat.",
        )

    def too_high(self) -> Iterator[Finding]:
        ours = self.outcome
        tenths = np.array_split(ours.losses, min(10, len(ours.losses)))
        lowest = min(np.median(x) for x in tenths)
        has_relapsed = np.median(tenths[-1]) - lowest > 0.25 * self.size
        is_rough = (np.diff(ours.losses) > 0).any() and ours.fall < 0.5 * self.size
        if not (
            ours.diverged or self.has_blown_up or has_relapsed or (is_rough and self.steps >= 20)
        ):
            return
        what = f"The loss went from {ours.first:.3g} to {ours.last:.3g}"
        if self.has_blown_up and ours.is_finite and np.nanmax(ours.losses) > 2 * ours.last:
            what += f", by way of {np.nanmax(ours.losses):.2g}"
        grew = ours.is_finite or self.has_blown_up
        for factor in (10, 100, 10_000)[: 3 if ours.diverged or self.has_blown_up else 2]:
            trial = self._trial(1 / factor)
            gain = trial.fall - max(ours.fall, 0)
            is_better = gain > max(0.1 * self.size, 0.3 * abs(ours.last) * ours.is_finite)
            if is_better or (ours.diverged and not trial.diverged and (grew or trial.fall > 0)):
                yield Finding(
                    "rate too high",
                    None,
                    f"{what}. With steps {factor:,} times smaller, it reaches {trial.last:.3g} in "
                    f"{len(trial.losses) - 1}. Lower the learning rate: wb.rate_bounds finds the range.",
                )
                return
        if ours.diverged and grew:
            yield Finding(
                "rate too high",
                None,
                f"{what}, and steps 10,000 times smaller do not help. Scale the inputs, check the "
                "sign of the update, or find a rate with wb.rate_bounds.",
            )

    def too_low(self) -> Iterator[Finding]:
        ours = self.outcome
        if self.steps < 20 or ours.fall > 0.15 * self.size or not self.norms.any():
            return
        for factor in (30, 1000, 100_000):
            trial = self._trial(factor)
            if trial.diverged:
                return
            if trial.fall > max(5 * ours.fall, 0.08 * self.size):
                ratio = np.median(
                    self.history.update_ratio.values[1:][:, self.matrices or slice(None)]
                )
                yield Finding(
                    "rate too low",
                    None,
                    f"In {self.steps:,} steps the loss went only from {ours.first:.4g} to "
                    f"{ours.last:.4g}, and a step moves a layer by {ratio:.0e} of its size. With steps "
                    f"{factor:,} times larger, it reaches {trial.last:.3g} in {len(trial.losses) - 1}. "
                    "Raise the learning rate: wb.rate_bounds finds the range.",
                )
                return

    def bad_input(self) -> str:
        """The argument of the last batch that is not finite, if there is one."""
        for path, x in named_leaves(self.outcome.batch, "data"):
            x = np.asarray(to_host(self.model._loss._array(x)))
            if x.dtype.kind == "f" and not np.isfinite(x).all():
                return path
        return ""

    def not_finite(self) -> Iterator[Finding]:
        last, loss = self.history.isel(step=-1), self.outcome.losses[-1]
        weights, slopes = (
            np.flatnonzero(~np.isfinite(x.values)) for x in (last.weight_norm, last.gradient_norm)
        )
        layer, when = None, f"At step {self.steps}"
        guard = "Look for a log, a root or a division of 0, or an exp of a large number"
        if path := self.bad_input():
            text = f"{when}, {path} holds NaN or an infinity. Fill those cells, or drop their rows."
        elif self.has_blown_up and "an invalid step" not in (culprit := self._culprit()):
            text = f"{when} the numbers overflowed, after growing. The run stopped there. {culprit}".strip()
        elif len(weights):
            layer = self.names[weights[0]]
            repair = "Look at the optimizer's rate and eps" if self.steps else "Mend its start"
            text = f"{when}, {layer} holds NaN or an infinity. {repair}."
        elif np.isfinite(loss):
            # NaN flows backwards, so it began just after the last layer that has it.
            layer = self.names[slopes[-1]]
            text = f"{when} the loss is finite, but the gradient of {layer} is not. " + (
                self._culprit()
                or f"{guard} just after that layer, such as the norm of a zero vector, and add a "
                "small number inside it."
            )
        else:
            text = f"{when} the loss is {loss}, though the weights and the data are finite. " + (
                self._culprit()
                or f"{guard}. wb.softmax_cross_entropy and wb.logsumexp avoid the usual ones."
            )
        yield Finding("not finite", layer, text)

    def _culprit(self) -> str:
        """The line that made the NaN, and its repair, if the loss is in NumPy."""
        loss, point = self.model._loss, self.outcome.place.point
        if type(loss) is not Loss:
            return ""
        by_hand = loss.by_hand if np.isfinite(self.outcome.losses[-1]) else None
        f, argnums = by_hand or loss.f, None if loss.by_hand else 0
        with self.model._draws(self.outcome.seed).borrowed(advances=False):
            return " ".join(
                culprit_in(f, point, *self.outcome.batch, argnums=argnums, only="not finite")
            )


def _dead_share(now: np.ndarray, usual: np.ndarray) -> float:
    """The share of units without a gradient. Frameworks put the units on the first axis, or the last."""
    shares = [0.0]
    for axis in {0, now.ndim - 1} if now.ndim else ():
        alive, could = (
            np.moveaxis(x != 0, axis, 0).reshape(x.shape[axis], -1).any(axis=1).sum()
            for x in (now, usual)
        )
        shares.append(1 - alive / could if could >= 4 else 0)
    return max(shares)
