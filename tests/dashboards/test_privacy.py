"""The simulations of /privacy: their numbers, and whether their words are true."""

import re

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.support.screens import Screen, computed, printed
from workbench.dashboards import Privacy
from workbench.dashboards.privacy.shared import EPSILONS, in_plain_words
from workbench.studies.metrics import evaluate
from workbench.studies.neighbours import AUDITED, audited_pair, clean_weights

exhaustive = pytest.mark.exhaustive


def shown(preset=None, **settings):
    return computed(Privacy, preset, **settings)


def chosen(result):
    v, study = result.drawn[:2]
    return study.sel(
        epsilon=v.epsilon, reg_lambda=v.reg_lambda, max_learning_rate=v.max_learning_rate
    )


@pytest.fixture(scope="module")
def churn():
    """The rarer class comes first in the alphabet."""
    x = np.random.default_rng(0).normal(size=400)
    frame = pd.DataFrame({"x": x, "y": np.where(x > 1.3, "churned", "stayed")})
    return wb.data.Dataset(frame, wb.data.Schema.infer(frame, "y"), "")


def test_the_curves_are_those_of_the_printed_code():
    page = Screen(Privacy(data="cancer", epsilon=0.3, delta=1e-6, threshold=0.3))
    names, curves = page.printed(), page.plotted
    assert curves["point"]["mean"] == pytest.approx(names["study"].accuracy.mean().item())
    assert curves["point"]["sensitivity"] == pytest.approx(names["study"].sensitivity.item())
    assert curves["rival"]["mean"][3] == pytest.approx(np.mean(names["rival_scores"]))
    assert curves["rival"]["whitened"][3] == pytest.approx(np.mean(names["whitened_scores"]))
    assert "simulation" in page.find("p[@class='quiet']")[-1].text


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "auc"},
        {"metric": "recall", "threshold": 0.8},
        pytest.param({"metric": "auc", "data": "wine"}, marks=exhaustive),
        pytest.param(
            {"metric": "recall", "recall_of": "commoner", "threshold": 0.8}, marks=exhaustive
        ),
        pytest.param({"metric": "balanced_accuracy"}, marks=exhaustive),
        pytest.param({"metric": "recall", "data": "wine"}, marks=exhaustive),
        pytest.param({"metric": "accuracy", "loss": "huber"}, marks=exhaustive),
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_the_printed_code_prints_the_chosen_score(settings, churn, capsys):
    result = shown(**{"data": churn, "epochs": 2} | settings)
    printed(result, data=churn)
    score, _, rival = map(float, capsys.readouterr().out.split()[:3])
    assert score == pytest.approx(float(chosen(result)[settings["metric"]].mean()))
    assert rival == pytest.approx(float(result.drawn[2][0].sel(epsilon=1).mean()))


def test_auc_ranks_rows_whose_probabilities_round_to_one():
    scores = np.array([[[2000.0, 0, 0], [1000, 0, -1], [900, -5, 0]]])
    assert evaluate(scores, np.array([0, 1, 1]), ["auc"])["auc"] == 1


def test_recall_names_its_class_and_is_at_first_that_of_the_rarer(churn):
    rare, common = (
        shown(data=churn, metric="recall", recall_of=which, threshold=0.7)
        for which in Privacy.recall_of.options
    )
    assert "recall of “churned” is" in rare.notice
    assert (chosen(rare).baseline_recall, chosen(common).baseline_recall) == (0, 1)
    both = (chosen(rare).clean_recall + chosen(common).clean_recall) / 2
    assert 0.5 < both == pytest.approx(float(chosen(common).clean_balanced_accuracy))
    other = float(re.search(r"Its recall of “stayed” is ([\d.]+)%", rare.notice)[1])
    assert other == pytest.approx(100 * float(chosen(common).recall.mean()), abs=0.05)


def test_a_rare_class_opens_on_auc_and_is_named_in_words_plots_and_data(churn):
    page = Screen(Privacy(data=churn, epochs=2))
    assert page.link["metric"] == "auc"
    assert "Accuracy misleads here, as “churned” has just" in page.notice
    page.set(metric="recall")
    assert "recall of “churned”" in page.drawn("axis_label")
    assert set(page.table().score) == {"recall of “churned”"}


def test_rows_of_no_class_are_counted_and_one_class_gets_no_score(churn):
    labels = ["left"] * 30 + [None] * 5 + churn.frame.y.tolist()[35:]
    data = wb.data.Dataset(churn.frame.assign(y=labels), churn.schema, "")
    notice = shown(data=data, epochs=1).notice
    assert "30 rows whose label is not one of the schema's classes, such as “left”" in notice
    assert "leave out 35 rows" in notice
    data = wb.data.Dataset(churn.frame.replace("churned", "C"), churn.schema, "")
    assert "No row has the class “churned”" in shown(data=data).notice
    data = wb.data.Dataset(churn.frame.assign(y=["churned"] + ["stayed"] * 399), churn.schema, "")
    with pytest.raises(ValueError, match="“churned” has only 1 row"):
        shown(data=data)


def test_the_smallest_epsilon_is_the_first_stop_that_reaches_the_wanted_score():
    page = Screen(Privacy(data="cancer", wanted=0.85))
    first = np.array(EPSILONS)[page.plotted["curve"]["mean"] >= 0.85][0]
    assert f"A mean of 85% takes ε = {first:g}" in page.notice
    page.set(wanted=1)
    assert "No setting reaches 100%" in page.notice


@pytest.mark.parametrize("epsilon", [0.01, 1.0, 100.0])
@pytest.mark.parametrize(("reg_lambda", "rate"), [(1.0, 0.004), (0.001, 2.0)])
def test_following_the_advice_gives_the_score_that_it_promises(epsilon, reg_lambda, rate):
    result = shown(data="cancer", epsilon=epsilon, reg_lambda=reg_lambda, max_learning_rate=rate)
    score, clean = float(chosen(result).accuracy.mean()), float(chosen(result).clean_accuracy)
    assert ("costs little" in result.notice) == (clean - score < 0.025)
    if advice := re.search(r"λ = (\S+) and steps of (\S+) give (\S+%)", result.notice):
        settings = {"reg_lambda": float(advice[1]), "max_learning_rate": float(advice[2])}
        assert f"is {advice[3]}," in shown(data="cancer", epsilon=epsilon, **settings).notice
        assert float(advice[3][:-1]) / 100 > score


def test_it_says_when_no_private_model_exists():
    assert "overflows" in shown(data="health", reg_lambda=1e-5, max_learning_rate=15).notice


def test_the_lesson_on_few_rows_is_true():
    few, many = shown("Few rows drown in noise"), shown(data="health", epsilon=0.2)
    assert "on 426 rows" in few.ran
    assert "on 15,142 rows" in many.ran
    assert chosen(few).sensitivity > 5 * chosen(many).sensitivity
    assert "The noise drowns the model" in few.notice


def test_the_lesson_on_long_steps_is_true():
    result = shown("Steps past 2/β")
    assert "drive neighbours apart" in result.notice
    bounds = result.drawn[1].sensitivity.sel(reg_lambda=0.001)
    assert 7 < 2 / chosen(result).beta < 15
    assert bounds.sel(max_learning_rate=15) > 100 * bounds.sel(max_learning_rate=7)


def test_the_lesson_on_a_large_epsilon_is_true():
    result = shown("A large ε gives the row away")
    (clouds,) = result.drawn
    clean, noisy = clouds.clean.values, clouds.noisy.values
    move = np.linalg.norm(clean[0] - clean[1])
    assert np.linalg.norm(noisy - clean[:, None], axis=-1).max() < move < clouds.sensitivity
    assert "right for 100% of" in result.notice


@pytest.mark.parametrize(
    "epsilon", [0.01, *(pytest.param(e, marks=exhaustive) for e in EPSILONS[1:])]
)
def test_the_guess_about_the_neighbours_stays_within_what_epsilon_allows(epsilon):
    notice = shown(view="neighbours", epsilon=epsilon).notice
    right, slack, most = map(
        float, re.search(r"(\d+)% of.*take (\d+).*most (\S+)%", notice).groups()
    )
    assert right - slack <= most
    assert in_plain_words(epsilon, 0) in notice


@pytest.mark.parametrize("name", [n for n, p in Privacy.presets.items() if "flaw" in p])
def test_each_broken_mechanism_names_the_right_table_every_time(name):
    found = shown(name).drawn[1]
    assert (found.hits, found.false_alarms) == (found.trials, 0)


def test_settings_that_do_not_fit_together_keep_the_last_plots():
    page = Screen(Privacy(data="wine", epochs=2, metric="auc"))
    before = page.plotted
    page.set(loss="huber")
    assert "2 classes" in page.errors[0]
    np.testing.assert_equal(page.plotted, before)
    page.set(loss="logistic")
    assert not page.errors
    with pytest.raises(ValueError, match="2 classes"):
        Privacy(data="wine", loss="huber")


@exhaustive
def test_a_sweep_too_large_is_refused_with_python_that_runs_it_and_a_release_still_works():
    data = wb.data.load("blobs", n=600_000)
    page, names = Screen(Privacy(data=data, view="release")), {"data": data}
    page.press("Release a model")
    assert "1, with ε = 1 and" in page.text("body")
    with pytest.raises(ValueError, match="too large to serve") as refusal:
        Privacy(data=data)
    exec(str(refusal.value).partition("Python:")[2], names)
    assert names["study"].accuracy.mean() > 0.85


def test_a_sweep_past_the_limit_is_refused_with_python_that_runs_it(monkeypatch):
    monkeypatch.setattr("workbench.dashboards.privacy.tradeoff.MOST_WORK", 1000)
    with pytest.raises(ValueError, match="too large to serve") as refusal:
        shown(data="blobs")
    exec(str(refusal.value).partition("Python:")[2], names := {})
    assert names["study"].accuracy.mean() > 0.85


def test_the_clouds_are_those_of_the_printed_code():
    result = shown(view="neighbours", delta=1e-5, loss="huber")
    np.testing.assert_array_equal(printed(result)["noisy"], result.drawn[0].noisy)


@pytest.mark.parametrize("flaw", Privacy.flaw.options)
def test_the_audit_is_that_of_the_printed_code_and_gives_the_true_cause(flaw):
    result = shown(view="audit", flaw=flaw)
    names = printed(result)
    np.testing.assert_array_equal(names["found"].scores, result.drawn[1].scores)
    assert result.notice.startswith("Not refuted" if flaw == "none" else "Caught")
    assert shown(view="audit", flaw=flaw, epsilon=50).notice.startswith("Out of reach")

    outputs = [names["mechanism"](y, 2000, np.random.default_rng(1)) for _, y in audited_pair()]
    if flaw == "intercept":
        (first,), (second,) = (np.unique(side[:, -1]) / 4 for side in outputs)
        assert f"always {first:.4f} from one table and {second:.4f} from" in result.notice
    elif flaw == "seed":
        assert [len(np.unique(side, axis=0)) for side in outputs] == [1, 1]
        assert "each table always gives the same output" in result.notice
    else:
        clean, bound = clean_weights(audited_pair()[0], **AUDITED)
        move, hidden = map(
            float, re.search(r"weights by (\S+),.* = (\S+)\.$", result.notice).groups()
        )
        # At ε = 1 the noise of three weights is three times as long as what it hides.
        assert np.linalg.norm(outputs[0] - clean, axis=1).mean() == pytest.approx(
            3 * hidden, rel=0.05
        )
        assert move == pytest.approx(bound, rel=0.01)


@exhaustive
@pytest.mark.parametrize("epsilon", EPSILONS)
def test_the_real_mechanism_is_caught_at_no_stop(epsilon):
    assert not shown(view="audit", epsilon=epsilon).notice.startswith("Caught")
