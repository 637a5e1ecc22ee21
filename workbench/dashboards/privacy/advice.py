"""The trade-off in words. Each claim and each piece of advice is read from the study itself."""

import numpy as np
import xarray as xr

from workbench.dashboards.parts.settings import Values
from workbench.dashboards.privacy import shared
from workbench.dashboards.privacy.dataset import class_counts, classes_of, has_rare_class, rarest


def notice(study: xr.Dataset, v: Values) -> str:
    means = study.mean("draw", skipna=False)
    here = means.sel(reg_lambda=v.reg_lambda, max_learning_rate=v.max_learning_rate)
    score, clean, majority = _levels(here.sel(epsilon=v.epsilon), v.metric)
    if np.isnan(score):
        return (
            f"No private model exists here: steps of {v.max_learning_rate:g} are so far past "
            f"2/β = {2 / float(here.beta):.3g} that Δ overflows. Lower the learning-rate bound, or raise λ."
        )
    sentences = [
        f"At ε = {v.epsilon:g} the private model's {shared.score_name(v)} is {score:.1%}, against "
        f"{clean:.1%} with no noise and {majority:.1%} for the majority class.",
        _warning(here.sel(epsilon=v.epsilon), v),
        _advice(means.sel(epsilon=v.epsilon), v),
        _needed(here[v.metric], means[v.metric], v.wanted),
    ]
    return " ".join(filter(None, sentences))


def _levels(point: xr.Dataset, metric: str) -> list[float]:
    """The private score, the clean one and the majority class's."""
    return [float(point[f"{kind}{metric}"]) for kind in ("", "clean_", "baseline_")]


def _warning(point: xr.Dataset, v: Values) -> str:
    """What the score leaves unsaid."""
    classes, counts = classes_of(v.data), class_counts(v.data)
    if (k := shared.recalled(v)) is not None:
        other = abs(float(2 * point.balanced_accuracy - point.recall))
        return f"Its recall of “{classes[1 - k]!s:.40}” is {other:.1%}."
    if not has_rare_class(counts):
        return ""
    k = rarest(counts)
    part = counts[k] / counts.sum()
    rare = f"Accuracy misleads here, as “{classes[k]!s:.40}” has just {part:.1%} of the rows."
    return f"{rare} Judge by AUC or recall." if v.metric == "accuracy" else rare


def _advice(grid: xr.Dataset, v: Values) -> str:
    # Noise raises the recall of a class that the model neglects, so one recall cannot judge it.
    by_recall = shared.recalled(v) is not None
    metric = "balanced_accuracy" if by_recall else v.metric
    here = grid.sel(reg_lambda=v.reg_lambda, max_learning_rate=v.max_learning_rate)
    score, clean, majority = _levels(here, metric)
    edge, bound = 2 / float(here.beta), float(here.sensitivity)
    if min(v.max_learning_rate, 1 / v.reg_lambda) > edge and clean - score > 0.01:
        cause = (
            f"Steps past 2/β = {edge:.3g} drive neighbours apart, and Δ has grown to {bound:.3g}."
        )
    elif clean - majority < 0.01:
        cause = "Even with no noise it does not beat the majority class by a point."
    elif clean - score > (clean - majority) / 3:
        cause = (
            f"The noise drowns the model, since one row can move the weights by Δ = {bound:.3g}."
        )
    else:
        price = "has a price" if clean - score > (clean - majority) / 10 else "costs little"
        return f"One row can move the weights by Δ = {bound:.3g}, and hiding that {price}."
    best = grid[metric].isel(grid[metric].argmax(...))
    if float(best) - score < 0.01:
        return f"{cause} No spot on the map gains a point at this ε."
    return (
        f"{cause} At this ε, λ = {float(best.reg_lambda):g} and steps of {float(best.max_learning_rate):g} "
        f"give {'a balanced accuracy of ' if by_recall else ''}{float(best):.1%}."
    )


def _needed(curve: xr.DataArray, everywhere: xr.DataArray, wanted: float) -> str:
    """The smallest ε that reaches the wanted score, with these settings and with any."""
    epsilons, goal = curve.epsilon.values, f"{100 * wanted:g}%"
    yours = epsilons[curve.values >= wanted]
    anywhere = epsilons[(everywhere.values >= wanted).any(axis=(1, 2))]
    if not len(anywhere):
        return f"No setting reaches {goal}."
    if not len(yours):
        return f"These settings never reach {goal}, but the map's best spot does at ε = {anywhere[0]:g}."
    if anywhere[0] == yours[0]:
        return f"A mean of {goal} takes ε = {yours[0]:g}."
    return (
        f"A mean of {goal} takes ε = {yours[0]:g}, or ε = {anywhere[0]:g} at the map's best spot."
    )
