"""Masks, pandas' NA and pandas' labels, at every door where a user's array comes in."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import workbench as wb
from workbench import optim
from workbench.privacy import BoltOnClassifier, LogisticLoss, NoisyGradientClassifier, audit

VALUES = np.array([1.0, 2, 3, 4, 5, 9999])
X = np.random.default_rng(0).uniform(0.1, 0.5, (6, 2))
Y = np.array([0, 1, 1, 0, 1, 0])
HOLE = np.arange(12).reshape(6, 2) == 5


def fitted(X, y=Y, kind=BoltOnClassifier):
    return kind(epsilon=np.inf, classes=[0, 1], random_state=0).fit(X, y)


def tradeoff(X=X, y=Y, X_test=X, y_test=Y, **options):
    options = {"epsilon": 1, "reg_lambda": 0.1, "metrics": "auc", "draws": 3} | options
    return wb.privacy_tradeoff(X, y, X_test, y_test, **options).auc.values


TAKES_A_TABLE = {
    "box_cox": lambda x: wb.box_cox(x, 0.5),
    "inverse_box_cox": lambda x: wb.inverse_box_cox(x, 0.5),
    "design": lambda x: wb.fit_box_cox([1, 7, 2, 30, 4, 3], x).lambda1,
    "transformer": lambda x: wb.BoxCoxTransformer().fit_transform(x),
    "inverse_transform": lambda x: wb.BoxCoxTransformer().fit(X).inverse_transform(x),
    "bolt-on": lambda x: fitted(x).coef_,
    "noisy gradient": lambda x: fitted(x, kind=NoisyGradientClassifier).coef_,
    "prediction": lambda x: fitted(X).predict_proba(x),
    "tradeoff": lambda x: tradeoff(X=x, X_test=x),
}
WITH_A_HOLE = {
    "masked": np.ma.array(np.where(HOLE, 9999, X), mask=HOLE),
    "masked rows": list(np.ma.array(np.where(HOLE, 9999, X), mask=HOLE)),
    "nullable": pd.DataFrame(X).astype("Float64").mask(HOLE),
    "objects": np.where(HOLE, pd.NA, X),
    "lists": np.where(HOLE, pd.NA, X).tolist(),
    "frame of objects": pd.DataFrame(np.where(HOLE, pd.NA, X)),
}


@pytest.mark.parametrize("form", WITH_A_HOLE)
@pytest.mark.parametrize("door", TAKES_A_TABLE)
def test_a_missing_cell_is_nan_however_it_is_marked(door, form):
    f = TAKES_A_TABLE[door]
    np.testing.assert_allclose(f(WITH_A_HOLE[form]), f(np.where(HOLE, np.nan, X)), rtol=1e-12)


@pytest.mark.parametrize("dtype", [float, int])
def test_a_masked_value_is_left_out_of_a_fit(dtype):
    fit = wb.fit_box_cox(np.ma.masked_equal(VALUES.astype(dtype), 9999))
    assert (round(fit.lambda1, 3), fit.dropped) == (0.690, 1)


@pytest.mark.parametrize(
    "y",
    [
        np.ma.array(Y, mask=HOLE[:, 1]),
        list(np.ma.array(Y, mask=HOLE[:, 1])),
        np.ma.array(Y.astype(str), mask=HOLE[:, 1]),
        pd.Series(Y, dtype="Int64").mask(HOLE[:, 1]),
        pd.Series(Y, dtype="boolean").mask(HOLE[:, 1]),
    ],
    ids=["masked", "list", "text", "Int64", "boolean"],
)
def test_a_missing_label_gives_no_gradient_and_no_score(y):
    marked = np.where(HOLE[:, 1], -1, Y)
    np.testing.assert_array_equal(fitted(X, y).coef_, fitted(X, marked).coef_)
    found, expected = (tradeoff(y=each, y_test=each, classes=[0, 1]) for each in (y, marked))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("wrap", [wb.grad, wb.function])
def test_a_nullable_frame_can_be_traced(wrap):
    f = wrap(lambda x: np.sum(x**2))
    # As in pandas, a sum skips what is missing.
    np.testing.assert_allclose(f(WITH_A_HOLE["nullable"]), f(np.where(HOLE, 0, X)), rtol=1e-14)


def test_a_traced_transform_gives_nan_for_a_masked_entry():
    transform = wb.function(lambda x: wb.box_cox(x, 1.0))
    np.testing.assert_allclose(transform(np.ma.masked_equal([2.0, 9], 9)), [1, np.nan])


def test_a_derivative_refuses_a_mask():
    data = np.ma.masked_equal(VALUES, 9999)
    with pytest.raises(TypeError, match="masked array"):
        wb.grad(np.mean)(data)
    with pytest.raises(TypeError, match="masked array"):
        wb.grad(lambda w: np.mean(w - data))(1.0)
    with pytest.raises(TypeError, match="masked array"):
        wb.function(wb.grad(np.mean))(data)
    assert wb.grad(lambda w: np.mean(w - data[:5]))(1.0) == 1


def test_a_masked_label_has_no_loss():
    losses = LogisticLoss(0.1)(np.zeros(2), np.ma.array(np.uint8([1, 1]), mask=[0, 1]))
    np.testing.assert_allclose(losses, [np.log(2), 0])


def test_a_masked_result_of_a_sweep_is_nan():
    result = wb.sweep(lambda x: np.ma.masked_less([x], 1).mean(), {"x": [0, 2]})
    np.testing.assert_array_equal(result.value, [np.nan, 2])


TAKES_NO_MISSING_VALUE = {
    "logits": wb.softmax,
    "terms": wb.logsumexp,
    "dense labels": lambda v: wb.softmax_cross_entropy([0, 1], v),
    "sparse labels": lambda v: wb.sparse_softmax_cross_entropy(np.eye(2, 3), v.astype(int)),
    "lambda1": lambda v: wb.box_cox(X, v),
    "lambda2": lambda v: wb.inverse_box_cox(X, 1, v),
    "lambdas": lambda v: wb.fit_box_cox(VALUES).log_likelihood(v),
    "Variable": lambda v: wb.Variable(v).value,
    "assign": lambda v: wb.Variable(np.zeros(2)).assign(v).value,
    "params": lambda v: optim.trace(0.9).init({"w": v}).trace["w"],
    "updates": lambda v: optim.apply_updates([np.ones(2)], [v]),
    "gradients": lambda v: optim.Optimizer().apply_gradients([(v, wb.Variable(np.ones(2)))]),
    "rates": lambda v: optim.scale(v).update(np.ones(2), ())[0],
    "projection": optim.projection_l2_ball,
    "limits": lambda v: optim.projection_box(np.ones(2), 0, v),
    "class_weight": lambda v: LogisticLoss(0.1).beta(v),
    "score": lambda v: fitted(X).score(X[:2], v),
    "grid": lambda v: wb.sweep(lambda x: x, {"x": v}).value.values,
    "axis": lambda v: tradeoff(max_learning_rate=v),
    "audit": lambda v: audit(lambda *_: np.ma.resize(v, (4, 2)), 0, 1, draws=4).hits,
}


@pytest.mark.parametrize("door", TAKES_NO_MISSING_VALUE)
def test_elsewhere_a_masked_entry_is_an_error_and_an_empty_mask_is_nothing(door):
    f, plain = TAKES_NO_MISSING_VALUE[door], np.array([1.0, 2.0])
    with pytest.raises(ValueError, match="masked entr"):
        f(np.ma.array(plain, mask=[0, 1]))
    np.testing.assert_array_equal(f(np.ma.array(plain, mask=[0, 0])), f(plain), strict=True)


def test_nullable_and_boxed_numbers_keep_their_kind():
    assert wb.box_cox(pd.DataFrame(X).astype("Float32"), 0.5).dtype == "float32"
    for labels in (pd.Series(Y, dtype="Int64"), Y.astype(object)):
        losses = wb.sparse_softmax_cross_entropy(X, labels)
        np.testing.assert_array_equal(losses, wb.sparse_softmax_cross_entropy(X, Y))


def test_a_design_of_objects_keeps_its_numbers_and_its_factors():
    engel = wb.data.load("engel").frame
    y, design = engel.food, engel[["income", "two_thirds_on_food"]]
    assert wb.fit_box_cox(y, design.to_numpy()).lambda1 == wb.fit_box_cox(y, design).lambda1
    with pytest.warns(UserWarning, match="'[?]' among numbers"):
        wb.fit_box_cox([1, 7, 2, 30, 4, 3], [1, 2, "?", 1, 2, 1])
    with pytest.warns(UserWarning, match=r"columns \[0\] are factors"):
        wb.fit_box_cox([1, 7, 2, 30, 4, 3], np.column_stack([Y, list("aabbab")]))


def test_a_design_of_arrow_columns_keeps_its_numbers_and_its_factors():
    doses, groups = [Decimal(k) / 2 for k in (1, 2, 5, 1, 2, 5)], list("aabbab")
    arrow = pa.table({"dose": doses, "group": groups}).to_pandas(types_mapper=pd.ArrowDtype)
    plain = {"dose": np.array(doses, float), "group": groups}
    assert wb.fit_box_cox(VALUES, arrow).lambda1 == wb.fit_box_cox(VALUES, plain).lambda1


@pytest.mark.parametrize("wrap", [lambda s: s, pd.DataFrame, lambda s: {"x": s}])
def test_a_series_and_a_design_are_paired_by_label(wrap):
    engel = wb.data.load("engel").frame
    expected = wb.fit_box_cox(engel.food, engel.income).lambda1
    fit = wb.fit_box_cox(engel.food.sort_values(), wrap(engel.income))
    assert fit.lambda1 == pytest.approx(expected, rel=1e-9)
    by_position = wb.fit_box_cox(engel.food[::-1], engel.income.to_numpy()[::-1])
    assert by_position.lambda1 == pytest.approx(expected, rel=1e-9)


FRAME = pd.DataFrame(X)
PAIRS = {
    "design": lambda y: wb.fit_box_cox(y + VALUES, FRAME[0]),
    "fit": lambda y: fitted(FRAME, y),
    "score": lambda y: fitted(X).score(FRAME, y),
    "tradeoff": lambda y: tradeoff(X=FRAME, y=y),
    "test columns": lambda y: tradeoff(X=FRAME, X_test=FRAME.set_axis(y.index[:2], axis=1)),
    "loss": lambda y: LogisticLoss(0.1)(FRAME[0], y),
    "sparse labels": lambda y: wb.sparse_softmax_cross_entropy(FRAME, y),
    "classes first": lambda y: wb.sparse_softmax_cross_entropy(FRAME.T, y, axis=0),
    "dense labels": lambda y: wb.softmax_cross_entropy(FRAME, pd.get_dummies(y)),
    "lambdas": lambda y: wb.box_cox(FRAME.T, y),
    "updates": lambda y: optim.apply_updates(FRAME[0], y / 2),
}


@pytest.mark.parametrize("door", PAIRS)
def test_labels_that_disagree_with_positions_give_a_warning(door):
    PAIRS[door](pd.Series(Y))
    with pytest.warns(UserWarning, match="different pandas labels"):
        PAIRS[door](pd.Series(Y, index=range(1, 7)))


def test_labels_with_nothing_in_common_are_paired_by_position():
    named = FRAME.set_axis(["a", "b"], axis=1)
    np.testing.assert_array_equal(wb.box_cox(named, pd.Series([0, 1])), wb.box_cox(X, [0, 1]))
