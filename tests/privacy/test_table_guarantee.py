"""The guarantee of `release_table`: its sensitivities, its accounts, and audits with planted rows."""

import math

import numpy as np
import pandas as pd
import pytest
from dp_accounting import ComposedDpEvent, GaussianDpEvent
from dp_accounting.pld import PLDAccountant
from randomgen import ChaCha
from scipy import stats

from tests.support.cases import further
from workbench.privacy import (
    audit,
    histograms,
    noise,
    private_schema,
    release_table,
    scoring,
    whitening,
)
from workbench.privacy.gaussians import Allowance
from workbench.privacy.models import model_text

KINDS = {"two": [0, 1], "three": [0, 1, 2], "number": None}
# What the last row holds in the second table.
PLANTED = {
    "a unique category": {"job": "astronaut"},
    "an extreme number": {"x": -1e300, "z": 1e9},
    "a flipped label": {"y": 1},
    "all of them": {"job": "pilot", "x": 1e6, "z": np.nan, "y": 1},
}


def tables(change, n=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    first = pd.DataFrame(
        {
            "x": x,
            "z": rng.normal(50, 2, n),
            "job": np.resize(["pilot", "cook"], n),
            "y": 1 * (x > 0),
        }
    )
    first.loc[n - 1, "y"] = 0
    second = first.copy()
    second.loc[n - 1, list(change)] = list(change.values())
    return first, second


def spied(monkeypatch, frame, replies=None, **options):
    """The model, and each step's name, clean values, sensitivity, σ and reply, which may be dictated."""
    steps, real = [], Allowance.noised

    def noised(self, values, sensitivity):
        self.rng = np.random.default_rng(len(steps))
        reply = real(self, values, sensitivity)
        if replies:
            # A text that only this table has goes last. The bar is what answers for it.
            known = replies[len(steps)].ravel()
            reply = np.append(known, np.ones(reply.size - known.size)).reshape(reply.shape)
        self.rng = np.random.default_rng(0)
        steps.append((self.name, np.ravel(values), sensitivity, self.draws[-1].sigma, reply))
        return reply.copy()

    with monkeypatch.context() as patch:
        patch.setattr(Allowance, "noised", noised)
        return release_table(frame, "y", **options), steps


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("planted", PLANTED)
def test_a_row_moves_no_step_past_its_sensitivity_and_reaches_the_file_by_no_other_way(
    planted, kind, monkeypatch
):
    first, second = tables(PLANTED[planted])
    sides = set()
    for seed in range(12):
        options = {"classes": KINDS[kind], "epsilon": 20, "rng": seed}
        ours, steps = spied(monkeypatch, first, **options)
        theirs, again = spied(monkeypatch, second, [step[-1] for step in steps], **options)
        assert model_text(ours) == model_text(theirs)
        moved = set()
        for (name, a, sensitivity, *_), (_, b, same, *_) in zip(steps, again, strict=True):
            gap = np.linalg.norm(np.append(a, np.zeros(b.size - a.size)) - b)
            assert gap <= sensitivity * (1 + 1e-9) == same * (1 + 1e-9)
            moved |= {name} if gap > 1e-12 else set()
        assert not {"scores", "descent"} <= moved
        sides |= moved
    assert {"schema", "descent"} <= sides


@pytest.mark.parametrize(("epsilon", "delta"), [(1, 1e-6), *further((0.1, 1e-5), (8, 1e-9))])
@pytest.mark.parametrize("kind", ["two", *further("three", "number")])
def test_the_accounts_agree_with_dp_accounting(epsilon, delta, kind, monkeypatch):
    frame = tables({"y": 0}, n=20_000)[0]
    model, steps = spied(monkeypatch, frame, classes=KINDS[kind], epsilon=epsilon, delta=delta)
    risk = model.spending.delta.sum()
    for side in ({"schema", "whitening", "descent"}, {"schema", "scores"}):
        events = [
            GaussianDpEvent(sigma / move) for name, _, move, sigma, _ in steps if name in side
        ]
        accountant = PLDAccountant(value_discretization_interval=epsilon / 3000)
        found = accountant.compose(ComposedDpEvent(events)).get_epsilon(delta - risk) - math.log1p(
            -risk
        )
        # The last of the finer histograms is skipped if no column needs it.
        assert 0.98 * epsilon < found < 1.001 * epsilon
        assert 0.98 < model.spending.share[list(side)].sum() <= 1 + 1e-12


def test_an_allowance_is_spent_once_on_noise_of_its_size_and_rounded():
    allowance = Allowance(0.25, np.random.default_rng(0))
    found = allowance.noised(np.full(20_000, math.pi), 3)
    assert stats.kstest(found, "norm", (math.pi, 6)).pvalue > 0.01
    assert not (found * 256 % 1).any()
    with pytest.raises(RuntimeError, match="spent"):
        allowance.split(1, 1)


def test_noise_with_no_seed_is_cryptographic():
    assert isinstance(noise.generator(None).bit_generator, ChaCha)
    assert noise.generator(None).bit_generator.state["state"]["rounds"] == 20


@pytest.mark.parametrize("epsilon", [0.1, 1, 1e6])
def test_no_rare_name_reaches_the_schema(epsilon):
    """Two thousand names of three rows each, beside one that all could know."""
    frame = pd.DataFrame(
        {"diagnosis": [*np.repeat([f"rare {k}" for k in range(2000)], 3), *["flu"] * 6000], "y": 1}
    )
    for seed in range(5):
        assert private_schema(frame, "y", epsilon=epsilon, rng=seed).categories == {
            "diagnosis": ["flu"]
        }


def test_a_common_category_is_never_spelt_as_one_row_spells_it():
    frame = pd.DataFrame({"job": ["Cook", *["cook"] * 999], "y": 1})
    assert private_schema(frame, "y").categories == {"job": ["cook"]}


# Audits. Each must clear the step, and must catch the same step with a tenth of its noise.

ROWS = np.tile([0.0, 1.0], (20, 1))


def last(row):
    return np.vstack([ROWS[:-1], row])


def descent(X, allowance):
    task = whitening.classification(np.ones(len(X), int), 2)
    return whitening.descended(X, np.eye(2), task, 0.01, allowance.evenly(3))


def two_classes(label, allowance):
    z = np.resize([-9.0, 9, -9, 9, 9, -9, -9, 9], 2000)
    labels = np.append(np.arange(1999) % 2, label)
    scored = scoring.of_two_classes(z, labels, (0, 1), np.full(2, 0.5), 9, allowance)
    return scored.scores.loc["estimate"]


STEPS = {
    "powers and texts": (lambda k, a: histograms.counted(np.array([k]), 2, a), 0, 1),
    "finer ranges": (
        lambda x, a: histograms.weighed(np.array([x]), np.arange(3.0), a),
        -1e300,
        1e300,
    ),
    "whitening": (whitening.second_moments, last([0, 1e9]), last([1e9, 0])),
    "descent": (descent, last([1e9, 0]), last([-1e9, 0])),
    "scores": (two_classes, 0, 1),
}


def bound(release, first, second, draws):
    def mechanism(data, draws, rng):
        return [np.ravel(release(data, rng)) for _ in range(draws)]

    return audit(
        lambda *args: np.array(mechanism(*args)), first, second, draws=draws, delta=1e-3
    ).epsilon_lower_bound


@pytest.mark.parametrize("step", [*list(STEPS)[:4], *further("scores")])
def test_an_audit_clears_each_step_and_catches_it_with_less_noise(step):
    run, first, second = STEPS[step]
    whole = Allowance.of(2, 1e-3, None).squared_mu
    honest, broken = (
        bound(lambda data, rng, k=k: run(data, Allowance(k * whole, rng)), first, second, 2000)
        for k in (1, 100)
    )
    assert honest <= 2 < broken


@pytest.mark.exhaustive
@pytest.mark.parametrize("planted", list(PLANTED)[:3])
def test_an_audit_clears_the_whole_call_and_catches_it_without_noise(planted, monkeypatch):
    first, second = tables(PLANTED[planted], n=60)

    def release(frame, rng):
        model = release_table(frame, "y", classes=[0, 1], epsilon=3, delta=1e-3, rng=rng)
        known = "astronaut" in model_text(model), *np.arcsinh(model.schema.numbers.get("x", (0, 0)))
        return [*known, *model._scores(probes), *model.scores.loc["estimate"]]

    probes = pd.concat([first[-1:], second[-1:]])
    assert bound(release, first, second, 400) <= 3
    monkeypatch.setattr("workbench.privacy.tables._whole", lambda *_: 1e12)
    monkeypatch.setattr("workbench.privacy.tables.HELD_OUT", 0.02)
    monkeypatch.setattr("workbench.privacy.outlining.FEWEST_ROWS", 0)
    monkeypatch.setattr("workbench.privacy.outlining.ndtri", lambda _: 1e3)
    assert bound(release, first, second, 400) > 3
