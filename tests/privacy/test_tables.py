"""`release_table`, as an analyst meets it."""

import io
import json
import re
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn import metrics

import workbench as wb
from workbench.privacy import (
    Budget,
    PrivacyWarning,
    load_model,
    private_schema,
    release,
    release_table,
)
from workbench.privacy.models import model_text

SAMPLES = Path(__file__).parents[1] / "samples"
YES = {"classes": ["no", "yes"]}


def customers(n, seed=0):
    """About one in ten leaves. The columns have scales that nothing could guess."""
    rng = np.random.default_rng(seed)
    income, year, dose = (
        rng.lognormal(10.5, 0.5, n),
        rng.integers(2011, 2025, n),
        rng.normal(3e-9, 1e-9, n),
    )
    plan = rng.choice(["Basic", "Family plan", "Pro"], n)
    z = 1.5 * (np.log(income) - 10.5) + 0.2 * (year - 2018) + (dose - 3e-9) / 1e-9 + (plan == "Pro")
    return pd.DataFrame(
        {
            "name": [f"person {k}" for k in range(n)],
            "income": income,
            "year": year,
            "dose": dose,
            "plan": plan,
            "joined": pd.Timestamp("2020-01-01"),
            "left": np.where(rng.random(n) < expit(z - 3.3), "yes", "no"),
            "tier": np.digitize(z + rng.normal(size=n), [-1, 1]),
            "bill": 40 + 5 * z + rng.normal(0, 4, n),
        }
    )


def for_target(frame, target):
    return frame.drop(columns=list({"left", "tier", "bill"} - {target}))


TRAIN, TEST = customers(8000), customers(8000, seed=1)


@pytest.fixture(scope="module")
def model():
    return release_table(for_target(TRAIN, "left"), "left", **YES, rng=0)


def test_a_rare_class_is_found_with_nothing_to_tune(model):
    chances = model.predict_proba(TEST)[:, 1]
    assert metrics.roc_auc_score(TEST.left, chances) > 0.82
    precision, recall, _ = metrics.precision_recall_curve(TEST.left == "yes", chances)
    best = np.max(2 * precision * recall / (precision + recall + 1e-9))
    assert metrics.f1_score(TEST.left, model.predict(TEST), pos_label="yes") > 0.9 * best
    assert np.array_equal(model.predict(TEST, 0.9) == "yes", chances > 0.9)
    assert list(model.scores) == ["auc", "accuracy", "precision", "recall", "f1"]
    assert model.schema.categories == {"plan": ["Basic", "Family plan", "Pro"]}
    assert model.remarks == [
        "It leaves out 'name', 'joined', where it found no range of numbers and no common text."
    ]


def test_regression_gives_coefficients_in_the_columns_own_units():
    model = release_table(for_target(TRAIN, "bill"), "bill", epsilon=3, rng=0)
    assert metrics.r2_score(TEST.bill, model.predict(TEST)) > 0.72
    weights = model.coefficients
    assert weights[["year", "dose"]].tolist() == pytest.approx([1, 5e9], rel=0.12)
    assert weights["plan=Pro"] - weights["plan=Basic"] == pytest.approx(5, abs=0.6)


def true_scores(model, target):
    truth, found = TEST[target], model.predict(TEST)
    if target == "bill":
        return {"r2": metrics.r2_score(truth, found), "mae": np.abs(truth - found).mean()}
    how = {"average": "macro"} if target == "tier" else {"pos_label": "yes"}
    scores = {
        x: getattr(metrics, f"{x}_score")(truth, found, **how)
        for x in ("precision", "recall", "f1")
    }
    auc = (
        {}
        if target == "tier"
        else {"auc": metrics.roc_auc_score(truth, model.predict_proba(TEST)[:, 1])}
    )
    return scores | auc | {"accuracy": np.mean(truth == found)}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("target", "classes"), [("left", ["no", "yes"]), ("tier", [0, 1, 2]), ("bill", None)]
)
def test_the_intervals_cover_nine_times_in_ten_and_are_not_the_whole_scale(target, classes):
    covered, frame = [], for_target(TRAIN, target).drop(columns="name")
    for seed in range(60):
        model = release_table(frame, target, classes=classes, rng=seed)
        truth = pd.Series(true_scores(model, target))[model.scores.columns]
        covered.append(truth.between(model.scores.loc["low"], model.scores.loc["high"]))
    assert np.mean(covered, axis=0).min() >= 0.9
    assert np.ptp(model.scores.iloc[:, 0]) < 0.35


@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 2], None])
def test_a_model_of_noise_says_so(classes, rng):
    frame = TRAIN[["income", "plan"]].assign(
        y=rng.integers(len(classes or range(50)), size=len(TRAIN))
    )
    assert "cannot tell it from guessing" in repr(release_table(frame, "y", classes=classes, rng=0))


def test_misspelt_classes_are_told_from_noisy_counts():
    model = release_table(for_target(TRAIN, "left"), "left", classes=["no", "ja"], rng=0)
    told = re.search(r"About (\d+)% of the rows have none of its classes", repr(model))
    assert int(told[1]) / 100 == pytest.approx(np.mean(TRAIN.left == "yes"), abs=0.03)


def test_many_rare_classes_get_honest_means_and_one_that_is_never_named_is_told(rng):
    def survey(n):
        x = rng.normal(size=n)
        y = np.where(rng.random(n) < 0.6, x > 0, rng.integers(3, 50, n))
        return pd.DataFrame({"x": x, "y": np.where(rng.random(n) < 0.1, 2, y)})

    model, fresh = release_table(survey(20000), "y", classes=range(50), rng=0), survey(4000)
    truth = metrics.f1_score(fresh.y, model.predict(fresh), average="macro")
    assert model.scores.f1.low <= truth <= model.scores.f1.high
    assert model.scores.f1.estimate == pytest.approx(truth, abs=0.05)
    assert re.match(r"It hardly ever predicts 2\b", model.remarks[0])


def test_a_target_whose_range_is_not_found_has_an_error_with_no_bound(rng):
    claims = np.where(rng.random(1000) < 0.05, rng.lognormal(8, 0.5, 1000), 0)
    model = release_table(TRAIN[["income"]][:1000].assign(claim=claims), "claim", rng=0)
    assert model.remarks[0].startswith("No range was found for 'claim'")
    assert load_model(io.StringIO(model_text(model))).scores.mae.high == np.inf


def test_numbers_that_could_not_be_read_are_told():
    frame = for_target(TRAIN, "bill").assign(income=TRAIN.income.map("{:,.0f}".format))
    frame.loc[:2000, "income"] = TRAIN.income[:2001].map("{:.0f}".format)
    frame.loc[4000:, "bill"] = np.nan
    told = repr(release_table(frame, "bill", epsilon=3, rng=0))
    assert "Most cells are missing, unread or out of range in 'income'." in told
    assert "reads the text in 'income' as numbers" in told
    assert re.search(r"About (4[89]|5[012])% of the targets are missing", told)


def test_noise_does_not_stretch_a_range_or_give_one_to_an_id():
    frame = TRAIN[["year", "left"]].assign(customer_id=np.arange(len(TRAIN)))[:3000]
    found = [private_schema(frame, "left", **YES, rng=seed).numbers for seed in range(40)]
    assert all(list(numbers) == ["year"] for numbers in found)
    assert sum(numbers["year"][0] < 1900 for numbers in found) <= 1


def test_weights_of_rows_that_were_scaled_are_not_passed_off_as_effects():
    health = wb.data.load("health")
    model = release(health.frame, health.schema, epsilon=1, delta=1e-6, method="whitened")
    with pytest.warns(UserWarning, match="divides each row by its length"):
        assert len(model.coefficients) == health.schema.width


def test_one_stray_cell_does_not_turn_numbers_into_categories():
    frame = for_target(TRAIN, "left").astype({"income": str})
    frame.loc[5, "income"] = "3 min"
    assert "income" in private_schema(frame, "left", **YES).numbers


def test_predictions_keep_every_row_and_count_what_they_could_not_read(model):
    rows = TEST[:6].astype({"income": object}).set_axis([9, 9, 3, 2, 1, 0])
    clean = model.predict_proba(rows)
    rows.iloc[[0, 1], 1], rows.iloc[2, 4], rows.iloc[3, 1] = "3 min", "Gold", None
    before = rows.copy()
    with pytest.warns(
        UserWarning, match="2 in “income”, such as “3 min”.*1 in “plan”, such as “Gold”"
    ):
        found = model.predict_proba(rows)
    assert np.array_equal(found[4:], clean[4:])
    filled = rows[3:4].assign(income=model.settings["fills"]["income"])
    assert np.allclose(found[3], model.predict_proba(filled))
    pd.testing.assert_frame_equal(rows, before)


@pytest.mark.parametrize(
    ("target", "classes"), [("left", ["no", "yes"]), ("tier", [0, 1, 2]), ("bill", None)]
)
def test_the_file_comes_back_whole(target, classes, tmp_path):
    model = release_table(for_target(TRAIN, target), target, classes=classes)
    model.save(path := tmp_path / "model.json")
    theirs = load_model(path)
    assert theirs.private
    assert np.array_equal(theirs.predict(TEST), model.predict(TEST))
    assert model_text(theirs) == model_text(model)
    pd.testing.assert_frame_equal(theirs.scores, model.scores)
    pd.testing.assert_frame_equal(theirs.spending, model.spending)
    assert "person" not in path.read_text("utf-8")


def test_the_samples_of_version_2_open():
    model = load_model(SAMPLES / "model-2.json")
    rows = pd.DataFrame({"age": [70, None], "town": ["Ely", "Ayr"]})
    assert model.predict(rows).tolist() == [10 + 2 - 1, 10 - 2 * 0.2 + 0.5]
    assert (model.scores.r2.low, model.spending.share["descent"]) == (0.3, 0.72)
    assert wb.data.Schema.load(SAMPLES / "schema-2.json") == model.schema


@pytest.mark.parametrize("key", ["scores", "spending", "remarks"])
@pytest.mark.parametrize("value", [None, 3, {"a": "b"}])
def test_a_damaged_file_of_version_2_is_a_clear_error(key, value):
    body = json.loads((SAMPLES / "model-2.json").read_bytes()) | {key: value}
    with pytest.raises(ValueError, match="damaged"):
        load_model(io.StringIO(json.dumps(body)))


@pytest.mark.parametrize(("target", "classes"), [("left", ["no", "yes"]), ("bill", None)])
def test_a_private_schema_serves_a_release_by_whitening(target, classes):
    budget, frame = Budget(2, 2e-6), for_target(TRAIN, target)
    schema = private_schema(frame, target, classes=classes, budget=budget)
    made = release(frame, schema, method="whitened", delta=1e-6, budget=budget)
    model = load_model(io.StringIO(model_text(made)))
    assert (model.private, budget.remaining) == (True, (0, 0))
    if classes:
        assert metrics.roc_auc_score(TEST.left, model.predict_proba(TEST)[:, 1]) > 0.8
    else:
        assert metrics.r2_score(TEST.bill, model.predict(TEST)) > 0.65


def test_a_seed_voids_the_privacy_and_no_seed_never_repeats(model):
    frame = for_target(TRAIN[:500], "left")
    assert not model.private
    assert private_schema(frame, "left", **YES, rng=0).draft
    assert len({model_text(release_table(frame, "left", **YES)) for _ in range(2)}) == 2


HOSTILE = [
    np.nan,
    np.inf,
    -1e308,
    5e-324,
    None,
    pd.NA,
    pd.NaT,
    "",
    "\ud800",
    "\0",
    "x" * 10**4,
    10**5000,
]
HOSTILE += [
    1j,
    [1, 2],
    {"a": 1},
    np.ones(2),
    b"\xff",
    True,
    Decimal("sNaN"),
    "9999-99-99",
    "1e999",
    "99:99:99",
]
HOSTILE += [
    pd.Timestamp(0),
    np.timedelta64(10**18, "Y"),
    np.datetime64("NaT", "s"),
    np.float16("inf"),
]


@pytest.mark.parametrize("classes", [["no", "yes"], None])
@pytest.mark.parametrize("share", [1, 200])
def test_no_cell_makes_the_call_raise_or_warn(classes, share, rng):
    """Each cell alone, or in every row, where it is common enough to be kept."""
    for cell in HOSTILE:
        frame = pd.DataFrame({"a": rng.normal(size=200), "b": "word", "c": rng.normal(size=200)})
        frame = frame.astype({"b": object, "c": object}).assign(
            y=np.resize(classes or [1.0, 2.0], 200)
        )
        frame = frame.astype({"y": object}) if classes else frame
        for name in frame:
            if frame[name].dtype == object or isinstance(cell, float):
                frame[name] = pd.Series(
                    [*[cell] * share, *frame[name][share:]], dtype=frame[name].dtype
                )
        with warnings.catch_warnings(action="error"):
            model = release_table(frame, "y", classes=classes, epsilon=50)
            assert load_model(io.BytesIO(model_text(model).encode())).private


def arrow(cells, stored, seen):
    return pd.arrays.ArrowExtensionArray(pa.array(cells, stored).view(seen))


@pytest.mark.parametrize(
    ("column", "first", "usual"),
    [
        (lambda x: pd.array(x, "string[python]"), "a\0x", ["a", "b"]),
        (lambda x: pd.arrays.SparseArray(np.array(x, object)), True, [1, 2]),
        (lambda x: pd.arrays.SparseArray(np.array(x, object)), Decimal("1.000"), [1, 2]),
        (lambda x: arrow(x, pa.binary(), pa.string()), b"Jos\xe9", ["a", "b"]),
        (lambda x: pd.array(x, pd.ArrowDtype(pa.list_(pa.int64()))), [3], [[1], [2]]),
    ],
)
def test_one_cell_never_changes_how_the_others_are_read(column, first, usual):
    def categories(cell):
        frame = pd.DataFrame({1.0: column([cell, *(usual * 500)[1:]]), "y": [0, 1] * 500})
        return private_schema(frame, "y", classes=[0, 1]).categories

    assert categories(first) == categories(usual[0])
    assert len(categories(first)["1"]) == 2


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (np.array(["a\0x", *"ba" * 250][:500]), ["a", "b"]),
        (np.array([np.longdouble("inf"), *[1, 0] * 250][:500]), [0, 1]),
        (np.array([np.timedelta64(5, "D"), *[1, 0] * 250][:500], object), [0, 1]),
        (arrow([b"\xff", *[b"b", b"a"] * 250][:500], pa.binary(), pa.string()), ["a", "b"]),
    ],
)
def test_one_label_never_changes_how_an_estimator_reads_the_others(labels, classes):
    X = np.resize([-0.5, 0.5], (500, 1))
    model = wb.privacy.WhitenedClassifier(classes=classes, epsilon=20, steps=4).fit(X, labels)
    np.testing.assert_allclose(np.diag(model.predict_proba(X[:2])), 0.8, atol=0.2)


def test_an_estimator_goes_by_the_dtype_and_not_by_one_cell():
    X, masked = np.ones((4, 1)), np.ma.array([0, 1, 0, 1], mask=[1, 0, 0, 0])
    with pytest.raises(ValueError, match="cannot hold"):
        wb.privacy.WhitenedClassifier(**YES).fit(X, masked)
    assert wb.privacy.WhitenedRegressor(target_range=(0, 1)).fit(X, [{}, 1, 0, 1]).private_


@pytest.mark.parametrize("epsilon", [1e-6, 0.01, 1e6])
@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 2], None])
def test_any_epsilon_and_a_table_with_nothing_to_keep_give_a_model(epsilon, classes):
    frame = pd.DataFrame({"who": [f"p{k}" for k in range(20)], "y": np.arange(20) % 2})
    text = model_text(release_table(frame, "y", classes=classes, epsilon=epsilon))
    assert load_model(io.StringIO(text)).schema.width == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": "lft"}, "one column named 'lft'"),
        ({"classes": None}, "give its classes"),
        ({"classes": ["no"]}, "at least 2"),
        ({"classes": "ny"}, "must be a list"),
        ({"target": "year"}, "cannot hold"),
        ({"epsilon": np.inf}, "epsilon"),
        ({"delta": 0}, "delta"),
        ({"rng": "a"}, "rng"),
        ({"frame": TRAIN[:5]}, "needs 20 rows"),
        ({"frame": TRAIN[["left", "joined"]]}, "0 columns"),
        ({"frame": TRAIN.rename(columns={"dose": "Year"})}, "one column named"),
        ({"frame": TRAIN.to_numpy()}, "DataFrame"),
        ({"epsilon": 9}, "ε = 2 and"),
    ],
)
def test_a_mistake_is_named_and_costs_nothing(change, message):
    budget = Budget(2, 1e-5)
    with pytest.raises(ValueError, match=message):
        release_table(**{"frame": TRAIN, "target": "left", **YES, "budget": budget} | change)
    assert budget.spent == (0, 0)


def test_a_delta_that_is_large_for_the_table_warns():
    with pytest.warns(PrivacyWarning, match="below 1/rows"):
        release_table(for_target(TRAIN, "left"), "left", **YES, delta=0.01)
