"""The gradient against f at one point, with what rounding may have done to each of them."""

import contextlib
from collections.abc import Sequence
from functools import cached_property

import ml_dtypes
import numpy as np

from workbench.arrays.dtypes import resolution
from workbench.checks.diagnosis import wrong_shape
from workbench.checks.differences import scales_of
from workbench.checks.kinks import reviewed
from workbench.checks.objective import Objective, joined, largest
from workbench.checks.probing import Leaf, probe
from workbench.checks.report import Finding
from workbench.checks.rounding import scatter
from workbench.checks.subject import blaming

# A slope that is truly 0, like a bias's before batch norm, is seen only as rounding. It is confirmed
# if that rounding is small beside this fraction of the steepest slope in any argument.
NEGLIGIBLE = 1e-4
NEGLIGIBLE_IF_NOISY = 0.3  # The same, where f rounds more coarsely than its dtype.


class Comparison:
    """f and its gradient at ``point``. With ``wide``, the user's narrower dtypes play no part."""

    def __init__(
        self,
        objective: Objective,
        point: Sequence[np.ndarray],
        rng: np.random.Generator,
        *,
        wide: bool = False,
    ) -> None:
        self.objective, self.point, self.rng, self._wide = objective, point, rng, wide
        self._base = objective.widened(point)
        self.centre = joined(objective.values(self._base))
        self.eps = max(map(resolution, objective.dtypes))
        ends = np.cumsum([x.size for x in point])
        self.parts = [slice(end - x.size, end) for x, end in zip(point, ends, strict=True)]
        self.flat = joined(point)
        # The steepest slope at another point where the gradient was confirmed.
        self.steepest_elsewhere = 0.0
        # The error that is let pass, as a fraction of the steepest slope.
        self.slack = 0.0
        # With narrow arguments, even a float64 run may use constants that were rounded, like XᵀX.
        narrow = any(x.dtype != np.float64 for x in objective.subject.point)
        self.constants_eps = resolution(np.dtype(np.float32)) if narrow else 0.0

    def repeats(self, times: int) -> bool:
        again = (joined(self.objective.values(self._base)) for _ in range(times))
        return all(np.array_equal(self.centre, values) for values in again)

    def claim(self) -> "Comparison":
        """Run the gradient, right after f, since a hand-written one may use what f has stored."""
        objective = self.objective
        with blaming("The gradient"):
            self.native = self.precise = objective.claimed(self.point, wide=self._wide)
        given = [] if self._wide else [*objective.subject.dtypes, *(y.dtype for y in objective.own)]
        self.coarsest = max([*given, *(g.dtype for g in self.native)], key=resolution)
        runs = objective.gradient is None or callable(objective.gradient)
        if self.coarsest != np.float64 and objective.wide and runs and not self._wide:
            # If this fails, there is no more precise one to go by.
            with contextlib.suppress(Exception):
                self.precise = objective.claimed(self._base, wide=True)
        self.steepest = largest(joined(self.precise))
        return self

    @property
    def fits(self) -> bool:
        return all(g.shape == x.shape for g, x in zip(self.native, self.point, strict=True))

    @property
    def stationary(self) -> bool:
        """Whether the gradient is next to nothing beside the terms that cancel in it."""
        return self.steepest == 0 or self.steepest * largest(self.flat) < 1e-6 * self.bend

    def findings(self, names: Sequence[str]) -> dict[str, Finding]:
        findings = {}
        for k, (name, x, g) in enumerate(zip(names, self.point, self.native, strict=True)):
            if g.shape != x.shape:
                findings[name] = wrong_shape(name, g.shape, x.shape)
            elif x.size == 0:
                words = f"{name} is empty, so there is nothing to compare."
                findings[name] = Finding("inconclusive", words)
            else:
                findings[name] = probe(self.leaf(k, name), self.rng)
        smooth = all(finding.verdict == "right" for finding in findings.values())
        if not self.fits or (smooth and self.steepest > 0):
            return findings
        return reviewed(findings, [x.shape for x in self.point], self.whole(), self.rng)

    def leaf(self, k: int, name: str) -> Leaf:
        return self._leaf(name, self.point[k].shape, range(k, k + 1))

    def whole(self) -> Leaf:
        """All of the arrays as one."""
        return self._leaf("all", self.flat.shape, range(len(self.point)))

    def _leaf(self, name: str, shape: tuple[int, ...], arrays: range) -> Leaf:
        weights, cotangent = self.objective.weights, self.objective.cotangent
        noise = self._noise_from(arrays) if len(arrays) < len(self.point) else self.noise

        def change(moved: np.ndarray) -> tuple[float, float]:
            there = self._at(moved, arrays)
            # Results that did not move add no rounding, unless rounding is why none of them did.
            touched = changed if (changed := there != self.centre).any() else ~changed
            rounding = np.abs(weights * there)[touched].sum() * self.eps
            if noisy:
                rounding += 2 * np.linalg.norm((weights * noise)[touched])
            return float(weights @ (there - self.centre)), float(rounding)

        noisy = np.any(noise)
        steepest = self.steepest / abs(cotangent)
        return Leaf(
            name,
            shape,
            self.flat[self._span(arrays)],
            joined([self.native[k] for k in arrays]) / cotangent,
            np.concatenate([self._allowance(k) for k in arrays]) / abs(cotangent),
            max(self.constants_eps, *map(self._best_eps, arrays)) * np.sqrt(self.bend),
            max(resolution(self._base[k].dtype) for k in arrays),
            max(
                (NEGLIGIBLE_IF_NOISY if noisy else NEGLIGIBLE) * steepest,
                NEGLIGIBLE * self.steepest_elsewhere,
            ),
            change,
        )

    def _span(self, arrays: range) -> slice:
        return slice(self.parts[arrays[0]].start, self.parts[arrays[-1]].stop)

    def _at(self, moved: np.ndarray, arrays: range) -> np.ndarray:
        """f's results with these arrays' entries replaced, or NaN if that leaves its domain."""
        point, start = list(self._base), self.parts[arrays[0]].start
        for k in arrays:
            entries = moved[self.parts[k].start - start : self.parts[k].stop - start]
            point[k] = entries.reshape(point[k].shape).astype(point[k].dtype, copy=False)
        try:
            return joined(self.objective.values(point)).reshape(self.centre.shape)
        except Exception:
            return np.full_like(self.centre, np.nan)

    def moves(self) -> bool:
        """Whether any change of the arguments, small or large, changes f."""
        reach = np.maximum(np.abs(self.flat), 1)
        lines = np.ones(reach.size), self.rng.normal(size=reach.size)
        steps = [sign * size for size in (0.1, 3, 100) for sign in (1, -1)]
        points = (self.flat + step * reach * line for step in steps for line in lines)
        everything = range(len(self.point))
        return any(largest(self._at(x, everything) - self.centre) for x in points)

    @cached_property
    def noise(self) -> np.ndarray | float:
        """How much more each result scatters than its dtype explains. Mostly it is 0."""
        return self._scatter(range(len(self.point)))

    def _noise_from(self, arrays: range) -> np.ndarray | float:
        return self._scatter(arrays) if np.any(self.noise) else 0.0

    def _scatter(self, arrays: range) -> np.ndarray | float:
        x = self.flat[self._span(arrays)]
        line = np.minimum(scales_of(x), 16) * self._signed(x.size)
        eps = max(self.eps, *(resolution(self._base[k].dtype) for k in arrays))
        return scatter(lambda distance: self._at(x + distance * line, arrays), eps)

    def _signed(self, size: int) -> np.ndarray:
        return self.rng.uniform(0.5, 1, size) * self.rng.choice([-1, 1], size)

    @cached_property
    def bend(self) -> float:
        """How far curvature would move f, if each entry moved by its own size.

        At a minimum the gradient is what is left of terms that cancel, and this tells their size.
        """
        step = max(2.0**-10, *(8 * resolution(x.dtype) for x in self._base))
        move, everything = step * self.flat * self._signed(self.flat.size), range(len(self.point))
        ahead, behind = (self._at(self.flat + m, everything) - self.centre for m in (move, -move))
        return float(np.nan_to_num(np.abs(ahead + behind), posinf=0).sum()) / step**2

    def _best_eps(self, k: int) -> float:
        """The precision of the best gradient that can be had for this array."""
        if self.precise is self.native:
            return resolution(self.coarsest)
        return resolution(self.precise[k].dtype)

    def _allowance(self, k: int) -> np.ndarray:
        """How far rounding may have moved each entry of the analytic gradient.

        Running the same code in float64 shows what a narrower dtype cost. That much is forgiven, up
        to half of the digits: a formula that loses more is at fault.
        """
        claimed, best = joined([self.native[k]]), joined([self.precise[k]])
        eps, best_eps = resolution(self.coarsest), self._best_eps(k)
        underflow = float(ml_dtypes.finfo(self.coarsest).smallest_subnormal)
        terms = (np.abs(self.centre).sum() + self.bend) / (largest(self.flat) or 1)
        limit = np.sqrt(eps) * max(self.steepest, self.steepest_elsewhere) + 64 * eps * terms
        measured = np.fmin(2 * np.abs(claimed - best), limit + 8 * underflow)
        unmeasured = min(64 * best_eps, np.sqrt(best_eps)) * largest(best)
        return measured + unmeasured + (best_eps + self.slack) * self.steepest
