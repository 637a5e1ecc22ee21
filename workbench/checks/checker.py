"""The gradient checker: set up the comparison, and leave each array to ``probing``."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optree

from workbench.arrays.arguments import check_choice
from workbench.arrays.devices import Array, beside, to_host
from workbench.arrays.dtypes import as_floats, dtype_of, is_float, resolution
from workbench.arrays.trees import Tree, named_leaves
from workbench.checks.probing import Leaf, probe
from workbench.checks.report import Finding, Report, gravest
from workbench.tracing.derivatives import Argnums, Function, hold_others, vjp
from workbench.tracing.tracer import as_operand

# Both take the checked arrays in a list, and give a list of arrays.
Flat = Callable[[Sequence[Array]], Sequence[Array]]


def check_gradient(
    f: Function,
    *args: Tree,
    gradient: Any = None,
    argnums: Argnums | None = None,
    order: int = 1,
    rng: int | np.random.Generator | None = 0,
) -> Report:
    """Compare the gradient of ``f`` at ``args`` with finite differences taken in float64.

    The verdict is "right", "wrong", "kink" (the slopes on the two sides differ, and the gradient
    lies between them) or "inconclusive". Every float argument is checked, unless ``argnums`` picks
    some. An array result is reduced to a number with random weights.

    The gradient is the workbench's own, to ``order`` 1 or 2. For an ``f`` that returns one number,
    ``gradient`` may instead be your function of the same arguments, or its values, with a tuple for
    several arguments. ``f`` is then never traced, so it may be any code.

    >>> check_gradient(lambda x: np.sum(x**2), np.array([1.0, 3.0]), gradient=lambda x: x)
    wrong: At x[1] the gradient says 3, and finite differences say 6.
    """
    check_choice("order", order, (1, 2))
    if order == 2 and gradient is not None:
        raise ValueError(
            "order=2 checks the workbench's own autodiff. To check a hand-written second "
            "derivative, pass the first as f and the second as gradient."
        )
    rng = np.random.default_rng(rng)
    if argnums is None:
        argnums = [i for i, x in enumerate(args) if any(map(_has_gradient, optree.tree_leaves(x)))]
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    of_checked = hold_others(f, positions, args)

    # From here on the checked arrays are one flat list. Integers in their trees stay fixed.
    everything, structure = optree.tree_flatten(tuple(args[i] for i in positions))
    checked = [k for k, x in enumerate(everything) if _has_gradient(x)]
    if not checked:
        raise ValueError(
            "No argument holds floats to check. Write 3.0 for 3, or use .astype(float)."
        )
    labels = _argument_names(f, len(args))
    paths = [name for i in positions for name, _ in named_leaves(args[i], labels[i])]
    names, point = (
        [paths[k] for k in checked],
        [as_floats(everything[k], paths[k]) for k in checked],
    )

    def trees(arrays: Sequence[Array]) -> Any:
        moved = dict(zip(checked, arrays, strict=True))
        return structure.unflatten(moved.get(k, x) for k, x in enumerate(everything))

    def outputs(arrays: Sequence[Array]) -> list[Array]:
        return optree.tree_leaves(of_checked(*trees(arrays)))

    def hand_written(arrays: Sequence[Array]) -> list[Array]:
        given = gradient
        if callable(gradient):
            given = hold_others(gradient, positions, args)(*trees(_copies(arrays)))
        found = _like_arguments(given, structure, [labels[i] for i in positions])
        return [found[k] for k in checked]

    with np.errstate(all="ignore"):  # Steps leave f's domain, and that is no news.
        weights = _weights(outputs(_copies(point)), rng, must_be_scalar=gradient is not None)
        analytic = _pullback(outputs, weights) if gradient is None else hand_written
        recomputes = gradient is None or callable(gradient)
        leaves = _compare(outputs, weights, analytic, names, point, rng, recomputes=recomputes)
        if order == 2 and gravest(leaves.values()).verdict == "right":
            weights = _weights(point, rng)
            names = [f"{name} (second order)" for name in names]
            leaves |= _compare(analytic, weights, _pullback(analytic, weights), names, point, rng)
    overall = gravest(leaves.values())
    return Report(overall.verdict, overall.max_error, overall.worst, overall.diagnosis, leaves)


def _compare(
    outputs: Flat,
    weights: Sequence[Array],
    analytic: Flat,
    names: Sequence[str],
    point: Sequence[Array],
    rng: np.random.Generator,
    *,
    recomputes: bool = True,
) -> dict[str, Finding]:
    """Check ``analytic`` as the gradient of Σ weights·outputs."""
    wide = [x.astype(np.float64) for x in point]
    first = outputs(_copies(wide))
    centre, flat_weights = _joined(first), _joined(weights)
    rounding = max(resolution(as_floats(y, "The result of f").dtype) for y in first)
    obstacle = None
    if not np.isfinite(centre).all():
        obstacle = "The function is NaN or infinite at this point, so it has no slope to compare."
    elif not np.array_equal(centre, _joined(outputs(_copies(wide)))):
        obstacle = (
            "The function gave two results for one input. Fix its random seed, and try again."
        )
    elif centre.size == 0:
        obstacle = "The result is empty, so there is nothing to compare."
    if obstacle:
        return dict.fromkeys(names, Finding("inconclusive", np.nan, None, obstacle))

    native = analytic(point)
    narrow = any(x.dtype != np.float64 for x in point)
    precise = analytic(wide) if narrow and recomputes else native

    def check(k: int) -> Finding:
        name, shape = names[k], point[k].shape
        if (given := np.shape(native[k])) != shape:
            mismatch = f"The gradient of {name} has shape {given}, but {name} has shape {shape}."
            return Finding("wrong", np.inf, None, mismatch)
        if point[k].size == 0:
            return Finding(
                "inconclusive", np.nan, None, f"{name} is empty, so nothing is compared."
            )

        def change(moved: np.ndarray) -> tuple[float, float]:
            arrays = _copies(wide)
            arrays[k] = beside(moved.reshape(shape), wide[k])
            try:
                there = _joined(outputs(arrays))
            except (ValueError, ArithmeticError):  # The step left f's domain.
                return np.nan, np.nan
            # Results that did not move add no rounding, unless rounding is why none of them did.
            touched = changed if (changed := there != centre).any() else ~changed
            size = np.abs(flat_weights * there)[touched].sum()
            return float(flat_weights @ (there - centre)), float(rounding * size)

        claimed = _joined([native[k]])
        allowance = _allowance(claimed, _joined([precise[k]]), point[k], native[k], precise[k])
        return probe(Leaf(name, shape, _joined([wide[k]]), claimed, allowance, change), rng)

    return {name: check(k) for k, name in enumerate(names)}


def _allowance(
    claimed: np.ndarray, best: np.ndarray, x: Array, native: Array, precise: Array
) -> np.ndarray:
    """How far rounding may have moved each entry of the analytic gradient.

    Running the same code in float64 shows what a narrower dtype cost. That much is forgiven, up to
    half of the digits: a formula that loses more is at fault.
    """
    scale = np.max(np.abs(best[np.isfinite(best)]), initial=0)
    eps = max(resolution(x.dtype), resolution(as_floats(native, "The gradient").dtype))
    best_eps = eps if precise is native else resolution(as_floats(precise, "The gradient").dtype)
    measured = np.fmin(2 * np.abs(claimed - best), np.sqrt(eps) * scale)
    return measured + min(64 * best_eps, np.sqrt(best_eps)) * scale


def _pullback(outputs: Flat, weights: Sequence[Array]) -> Flat:
    return lambda arrays: vjp(outputs, list(arrays))[1](list(weights))[0]


def _weights(
    results: Sequence[Array], rng: np.random.Generator, *, must_be_scalar: bool = False
) -> list[Array]:
    """1 for a single number. Otherwise signed, of like size, and exact even in bfloat16."""
    results = [as_floats(y, "The result of f") for y in results]
    if len(results) == 1 and results[0].size == 1:
        return [np.ones_like(results[0], dtype=np.float64)]
    if must_be_scalar or not results:
        raise ValueError(
            f"f must return one number, but it returned shapes {[y.shape for y in results]}. "
            "Return their np.sum."
        )
    return [
        beside(rng.integers(64, 128, y.shape) * rng.choice([-1, 1], y.shape) / 128, y)
        for y in results
    ]


def _like_arguments(given: Any, structure: optree.PyTreeSpec, names: Sequence[str]) -> list[Array]:
    """A hand-written gradient's arrays, in the order of the arguments' leaves."""
    candidates = [(given,), given] if len(names) == 1 else [given]
    if len(names) == 1 and isinstance(given, tuple) and len(given) == 1:
        candidates.reverse()
    for candidate in candidates:
        try:
            return structure.flatten_up_to(candidate)
        except ValueError:
            continue
    raise ValueError(
        f"gradient must give one gradient for each checked argument ({', '.join(names)}), in a "
        "tuple if there are several, each with its argument's structure. To check fewer, pass "
        "argnums."
    )


def _argument_names(f: Function, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        parameters = []
    positional = itertools.takewhile(lambda p: p.kind <= p.POSITIONAL_OR_KEYWORD, parameters)
    names = [p.name for p in positional]
    return [names[i] if i < len(names) else f"args[{i}]" for i in range(count)]


def _has_gradient(x: Any) -> bool:
    return is_float(dtype_of(as_operand(x)))


def _copies(arrays: Sequence[Array]) -> list[Array]:
    """The code under check may write to its arguments."""
    return [x.copy() for x in arrays]


def _joined(arrays: Sequence[Array]) -> np.ndarray:
    return np.concatenate([to_host(x).astype(np.float64).ravel() for x in arrays])
