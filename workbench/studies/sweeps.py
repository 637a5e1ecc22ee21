"""Call a function at every point of a grid, and collect what it returns in a labelled array.

Each point gets a random stream of its own, made from the seed and the point's position. So results
depend on neither the executor nor the order in which points finish.
"""

import inspect
import math
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from concurrent.futures import Executor, Future, as_completed
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from workbench.arrays.arguments import check_count
from workbench.arrays.devices import to_host

RESERVED = ("value", "error", "repeat", "rng")
MOST_POINTS = 10_000_000

Index: TypeAlias = tuple[int, ...]
Outcome: TypeAlias = dict[str, float] | str  # Numbers by name, or what went wrong.


def sweep(
    fn: Callable[..., Any],
    grid: Mapping[str, Iterable[Any]],
    *,
    repeats: int = 1,
    rng: int | np.random.Generator | None = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Call ``fn`` with the grid's keywords at each point, and with ``rng=`` if it takes one.

    ``fn`` returns a number, which becomes the variable ``value``, or a dict of numbers. There is a
    dimension for each key, and ``repeat`` if ``repeats`` is above 1. A point that raises is NaN,
    with its message in ``error``. Ctrl-C returns what has finished. ``executor`` may be any
    ``concurrent.futures.Executor``, such as a Dask client's ``get_executor()``.

    >>> sweep(lambda a, b: a * b, {"a": [1, 2], "b": [10, 20]}).value.values
    array([[10., 20.],
           [20., 40.]])
    """
    axes = _axes(grid)
    shape = (*map(len, axes.values()), check_count("repeats", repeats))
    if (total := math.prod(shape)) > MOST_POINTS:
        raise ValueError(f"The grid has {total:,} points, and the limit is {MOST_POINTS:,}.")
    takes_rng = _check_signature(fn, axes)
    entropy = np.random.default_rng(rng).integers(2**63, size=2).tolist()

    def keywords(index: Index) -> dict[str, Any]:
        point = {key: values[i] for (key, values), i in zip(axes.items(), index, strict=False)}
        if takes_rng:
            point["rng"] = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=index))
        return point

    outcomes: dict[Index, Outcome] = {}
    finished = _run(fn, ((index, keywords(index)) for index in np.ndindex(shape)), executor)
    try:
        with tqdm(total=total, disable=not progress, delay=1, leave=False) as bar:
            for index, outcome in finished:
                outcomes[index] = outcome
                bar.update()
    except KeyboardInterrupt:
        warnings.warn(f"Interrupted after {len(outcomes)} of {total} points.", stacklevel=2)
    finally:
        finished.close()

    if failures := [outcome for _, outcome in sorted(outcomes.items()) if isinstance(outcome, str)]:
        message = f"{len(failures)} of {total} points failed; see .error. The first: {failures[0]}"
        warnings.warn(message, stacklevel=2)
    result = _collect(outcomes, axes, shape)
    return result if repeats > 1 else result.squeeze("repeat", drop=True)


def _axes(grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise ValueError("grid must be a dict from keyword to values, such as {'rate': [0.1, 1]}.")
    axes = {}
    for key, values in grid.items():
        if key in RESERVED:
            raise ValueError(f"The result uses the name {key!r} itself. Rename that grid key.")
        listed = np.iterable(values) and not isinstance(values, str)
        too_many = isinstance(values, Sized) and listed and len(values) > MOST_POINTS
        axes[key] = list(islice(values, MOST_POINTS + 1)) if listed and not too_many else []
        if too_many or len(axes[key]) > MOST_POINTS:
            raise ValueError(f"grid[{key!r}] has more values than the limit of {MOST_POINTS:,}.")
        if not axes[key]:
            raise ValueError(f"grid[{key!r}] is {values!r}, but it must list at least one value.")
    return axes


def _check_signature(fn: Callable[..., Any], axes: Mapping[str, Any]) -> bool:
    """Whether ``fn`` takes ``rng``. Keys that do not fit would fail at every point, so say so now."""
    signature = inspect.signature(fn)
    takes_rng = "rng" in signature.parameters
    try:
        signature.bind(**dict.fromkeys([*axes, *["rng"] * takes_rng]))
    except TypeError as error:
        raise ValueError(
            f"The grid's keys, {list(axes)}, do not fit fn{signature}: {error}."
        ) from None
    return takes_rng


def _call(fn: Callable[..., Any], keywords: dict[str, Any]) -> Outcome:
    try:
        result = fn(**keywords)
        named = result if isinstance(result, Mapping) else {"value": result}
        for key, value in named.items():
            if key in keywords or key in ("error", "repeat"):
                raise ValueError(f"fn returned the key {key!r}, which is taken. Rename it.")
            if value is None or isinstance(value, str) or np.size(value) != 1:
                raise ValueError(
                    f"fn must return a number or a dict of numbers, not {value!r:.60}."
                )
        return {key: float(to_host(value).item()) for key, value in named.items()}
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _task(fn: Callable[..., Any], keywords: dict[str, Any], ticket: str) -> Outcome:
    """Dask runs equal calls only once, which would merge the repeats. A ticket makes each one differ."""
    return _call(fn, keywords)


def _outcome(future: Future) -> Outcome:
    if future.cancelled():
        return "The executor cancelled this point."
    error = future.exception()  # The worker died, or the function could not be sent to it.
    return f"{type(error).__name__}: {error}" if error else future.result()


def _run(
    fn: Callable[..., Any], points: Iterator[tuple[Index, dict]], executor: Executor | None
) -> Any:
    """Yield each point's index and outcome as it finishes."""
    if executor is None:
        yield from ((index, _call(fn, keywords)) for index, keywords in points)
        return
    futures = {}
    try:
        for index, keywords in points:
            futures[executor.submit(_task, fn, keywords, uuid.uuid4().hex)] = index
        for future in as_completed(futures):
            yield futures[future], _outcome(future)
    finally:
        for future in futures:
            future.cancel()


def _collect(
    outcomes: Mapping[Index, Outcome], axes: Mapping[str, list], shape: Index
) -> xr.Dataset:
    variables: dict[str, np.ndarray] = {}
    errors = np.full(shape, "Not run.", dtype=object)
    for index, outcome in sorted(outcomes.items()):
        errors[index] = outcome if isinstance(outcome, str) else ""
        for key, value in {}.items() if isinstance(outcome, str) else outcome.items():
            if key not in variables:
                variables[key] = np.full(shape, np.nan)
            variables[key][index] = value
    variables = variables or {"value": np.full(shape, np.nan)}
    coords = {key: pd.Series(values).to_numpy() for key, values in axes.items()}
    dims = (*axes, "repeat")
    return xr.Dataset(
        {key: (dims, values) for key, values in {**variables, "error": errors}.items()},
        coords | {"repeat": np.arange(shape[-1])},
    )
