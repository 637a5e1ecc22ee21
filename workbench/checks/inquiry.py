"""From a first comparison to a verdict that can be trusted.

Before a gradient is blamed, f must be cleared: it may be random, or lose its digits. Before one is
called right, or a cause is named, other points are heard.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.arrays.dtypes import resolution
from workbench.checks import elsewhere
from workbench.checks.comparison import Comparison
from workbench.checks.diagnosis import pattern
from workbench.checks.given import follows_the_point
from workbench.checks.objective import Objective, joined, largest
from workbench.checks.probing import at_entry
from workbench.checks.report import Finding, Verdict, gravest

Findings = dict[str, Finding]

RANDOM = "The function gave two results for one input. Fix its seed, or turn off dropout."
# f is saturated, or at a minimum, if it is this many times steeper nearer the origin.
FLAT = 1000


class Inquiry:
    """One gradient's check. ``notes`` are sentences that qualify its verdict."""

    def __init__(
        self, objective: Objective, names: Sequence[str], rng: np.random.Generator
    ) -> None:
        self.objective, self.names, self.rng = objective, names, rng
        self.here = Comparison(objective, objective.subject.point, rng)
        self.travels = follows_the_point(objective.gradient)
        self.notes: list[str] = []

    def findings(self, *, must_move: bool) -> Findings:
        """A finding for each array. With ``must_move``, a constant f is no evidence."""
        if obstacle := self._obstacle():
            return self._unsettled(obstacle)
        here = self.here.claim()
        findings = here.findings(self.names)
        if not here.fits:
            return self._diagnosed(here, findings)
        if not gravest(findings.values()) and not self._repeats():
            return self._unsettled(RANDOM)
        if must_move and here.flat.size and not joined(here.native).any() and not here.moves():
            return self._unsettled(
                "The function never moved, however its arguments changed. Does it use them, or "
                "arrays of its own?"
            )
        if self.travels and (not gravest(findings.values()) or here.stationary):
            findings = self._where_steeper(findings)
        if _verdict(findings) == "wrong" and self.here is here:
            findings = self._unless_f_is_at_fault(findings)
        findings = {name: self._unless_blurred(name, found) for name, found in findings.items()}
        if _verdict(findings) == "right":
            findings = self._nearby(findings)
        elif _verdict(findings) == "kink" and self.travels:
            findings = self._off_the_kink(findings)
        return self._diagnosed(self.here, findings)

    def _unsettled(self, words: str) -> Findings:
        return dict.fromkeys(self.names, Finding("inconclusive", words))

    def _obstacle(self) -> str:
        here, engine = self.here, self.objective.subject.engine
        if not np.isfinite(here.centre).all():
            return "The function is NaN or infinite at this point, so it has no slope to compare."
        state = engine.random_state()
        # Chance strikes a few entries seldom. If f is seen to draw numbers, it gets longer still.
        times = max(3, 96 // max(here.flat.size, 1))
        if not here.repeats(times) or (engine.random_state() != state and not here.repeats(300)):
            return RANDOM
        return "" if here.centre.size else "The result is empty, so there is nothing to compare."

    def _repeats(self) -> bool:
        """A harder look for chance, which in a small f may strike only now and then."""
        here = self.here
        if not here.repeats(int(np.clip(1e6 // max(here.flat.size, 1), 1, 64))):
            return False
        if self.objective.gradient is not None:
            return True
        first, again = joined(here.native), joined(self.objective.claimed(here.point, wide=False))
        return largest(again - first) <= np.sqrt(resolution(here.coarsest)) * largest(first)

    def _where_steeper(self, findings: Findings) -> Findings:
        """Rounding that drowns the slope here may be nothing beside a slope that is confirmed."""
        here, there = self.here, elsewhere.gentler(self.here)
        if there is None or there.steepest < FLAT * here.steepest:
            return findings
        if not elsewhere.agrees(there):
            return findings if _verdict(findings) == "wrong" else self._heard(there, findings)
        if gravest(findings.values()) or not there.steepest:
            return findings
        here.steepest_elsewhere = there.steepest
        if _verdict(findings := here.findings(self.names)) == "right":
            self.notes.append(
                "Here the slope is as small as the function's own rounding, so the gradient was "
                "also checked nearer the origin."
            )
        return findings

    def _nearby(self, findings: Findings) -> Findings:
        """A formula may be meant only for points like the given one, so those alone can blame it."""
        here = self.here
        if (far := elsewhere.far(here) if self.travels else None) and elsewhere.agrees(far):
            return findings
        if self.travels and (there := elsewhere.nearby(here)):
            if not elsewhere.agrees(there):
                return self._heard(there, findings)
            if far and self._faults(far, findings):
                self.notes.append(
                    "It is right close to this point, but wrong at "
                    f"{elsewhere.place(far, self.names)}. That is a mistake, unless f is meant only "
                    "for points of this kind, such as probabilities or symmetric matrices."
                )
            return findings
        if here.stationary or np.isin(here.flat, (0, 1)).any():
            self.notes.append(
                "Only this point was checked, and a 0, a 1 or a minimum can hide a mistake. "
                + ("Try another." if self.travels else "Pass the gradient as a function.")
            )
        return findings

    def _off_the_kink(self, findings: Findings) -> Findings:
        """A kink forgives much. But a constant, as in "0 for a ReLU at 0", is meant for it alone."""
        sides = list(filter(None, (elsewhere.nearby(self.here, side) for side in (1, -1))))
        there = next((side for side in sides if not elsewhere.agrees(side)), None)
        if there is None:
            return findings
        constant = [
            name
            for k, name in enumerate(self.names)
            if all((side.precise[k] == self.here.precise[k]).all() for side in sides)
        ]
        if self._faults(there, findings).keys() & constant:
            self.notes.append(
                "But it is the same on both sides, so it is wrong just beside the kink."
            )
        return self._heard(there, findings, but=constant)

    def _faults(self, there: Comparison, findings: Findings) -> Findings:
        """The mistakes that show at another point, unless its rounding explains them."""
        faults = elsewhere.faults(there, self.names)
        return (
            {} if faults and _lost_in_rounding(there, findings | faults, _noise(there)) else faults
        )

    def _heard(self, there: Comparison, findings: Findings, but: Sequence[str] = ()) -> Findings:
        """The findings, with any mistake that shows at another point."""
        faults = {k: f for k, f in self._faults(there, findings).items() if k not in but}
        if not faults:
            return findings
        if not self._repeats():
            return self._unsettled(RANDOM)
        self.here = there
        return findings | faults

    def _unless_f_is_at_fault(self, findings: Findings) -> Findings:
        """A gradient cannot be more exact than the function that it comes from."""
        here, objective = self.here, self.objective
        if _lost_in_rounding(here, findings, noise := _noise(here)):
            return _withdrawn(
                findings,
                f"The function's own rounding, about {noise:.0e}, is enough to explain the gap. "
                "Write it in a form that keeps its digits here.",
            )
        if here.coarsest == np.float64 or not objective.wide:
            return findings
        with objective.subject.engine.scope(wide=False):
            own = Comparison(objective.in_own_precision(), here.point, self.rng)
            gaps = np.nan_to_num(np.abs(own.centre - here.centre), nan=np.inf)
            usual = resolution(here.coarsest) * np.abs(here.centre)
            drift = float(np.sum(gaps[gaps > 16 * usual]))
            if not _lost_in_rounding(here, findings, 64 * drift):
                return findings
            # Far more than rounding: in float64 it is another function.
            if drift > np.sqrt(own.eps) * (np.abs(here.centre).sum() + here.bend) / 64:
                again = own.claim().findings(self.names)
                if _verdict(again) != "wrong" and _overrules(again, findings):
                    self.here = own
                    self.notes.append(
                        "f gives another value in float64, as when it draws random numbers in its "
                        "argument's dtype, so the differences were taken in its own precision."
                    )
                    return again
        if here.precise is here.native:
            return findings
        wide = Comparison(objective, objective.widened(here.point), self.rng, wide=True).claim()
        in_float64 = wide.findings(self.names)
        if _verdict(in_float64) == "wrong":
            self.here = wide
            return in_float64
        worst = gaps.argmax()
        return _withdrawn(
            findings,
            f"In {here.coarsest} the function gives {own.centre[worst]:.6g} where float64 gives "
            f"{here.centre[worst]:.6g}, so its own rounding hides the slope. In float64 the verdict "
            f"is “{_verdict(in_float64)}”.",
        )

    def _unless_blurred(self, name: str, finding: Finding) -> Finding:
        """A narrow gradient with no float64 twin is forgiven so much that a small entry could hide."""
        here, k = self.here, self.names.index(name)
        given = here.native[k]
        if finding.verdict != "right" or here.precise is not here.native or given.dtype == float:
            return finding
        leaf = here.leaf(k, name)
        blur, allowance = 2 * resolution(given.dtype) * largest(leaf.analytic), leaf.allowance.max()
        for e in finding.entries:
            if e.index is not None and e.error > max(
                blur, 0.1 * abs(e.numeric), e.tolerance - allowance
            ):
                words = (
                    f"At {e} the gradient says {e.analytic:.6g} for {e.numeric:.6g}, which beside its "
                    f"larger entries could be {given.dtype}'s rounding. Pass it as a function."
                )
                return replace(finding, verdict="inconclusive", diagnosis=words)
        return finding

    def _diagnosed(self, here: Comparison, findings: Findings) -> Findings:
        """Put the cause in front of each "wrong", if it holds at a second point too."""
        facts = self.objective.subject.batch_sizes, self.objective.cotangent
        nearby, diagnosed = functools.cache(lambda: elsewhere.nearby(here)), dict(findings)
        for k, (name, finding) in enumerate(findings.items()):
            blamed = [e for e in finding.entries if e.verdict == "wrong" and e.index is not None]
            if finding.verdict != "wrong" or not blamed:
                continue
            evidence = [(here.leaf(k, name), finding)]
            cause = pattern(evidence, *facts)
            # One number shows no pattern, but two may.
            alike = len({e.numeric for e in blamed}) == 1
            if (cause or alike) and self.travels and (there := nearby()):
                leaf, worst = there.leaf(k, name), sorted(blamed, key=lambda e: -e.error)[:2]
                places = (np.ravel_multi_index(e.index or (), leaf.shape) for e in worst)
                again = gravest(at_entry(leaf, int(i), finding) for i in places)
                cause = pattern([*evidence, (leaf, again)], *facts)
            if cause:
                diagnosed[name] = replace(finding, diagnosis=f"{cause} {finding.diagnosis}")
        return diagnosed


def _verdict(findings: Findings) -> Verdict:
    return gravest(findings.values()).verdict


def _noise(at: Comparison) -> float:
    return float(np.linalg.norm(at.objective.weights * at.noise))


def _lost_in_rounding(at: Comparison, findings: Findings, noise: float) -> bool:
    """Whether noise of this size in f, over a step of the arguments' size, covers every gap."""
    return bool(noise) and all(
        e.error <= e.tolerance + 16 * noise / min(largest(joined([x])) or 1, 1)
        for x, finding in zip(at.point, findings.values(), strict=True)
        for e in finding.entries
        if e.verdict == "wrong"
    )


def _overrules(again: Findings, findings: Findings) -> bool:
    """Whether a second check would have seen the gaps. An f that rounding has frozen sees none."""
    return all(
        again[name].detectable < found.max_error and any(e.numeric for e in again[name].entries)
        for name, found in findings.items()
        if found.verdict == "wrong"
    )


def _withdrawn(findings: Findings, words: str) -> Findings:
    return {
        name: replace(found, verdict="inconclusive", diagnosis=words)
        if found.verdict == "wrong"
        else found
        for name, found in findings.items()
    }
