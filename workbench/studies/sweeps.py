"""Call a function at every point of a grid, and collect what it returns in a labelled array.

Each point gets a random stream of its own, made from the seed and the point's position. So results
depend on neither the executor nor the order in which points finish.
"""

import inspect
import math
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from concurrent.futures import Executor, Future
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from workbench.arrays.arguments import check_count
from workbench.arrays.devices import to_host
from workbench.arrays.missing import refuse_masked

RESERVED = ("value", "error", "repeat", "rng")
MOST_POINTS = 10_000_000
MOST_PENDING = 4096  # Enough to keep a cluster busy. Each point that waits takes some kilobytes.
NOT_RUN = "Not run."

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
    if isinstance(executor, type):
        raise ValueError(f"executor is a class. Pass an instance, as in {executor.__name__}().")
    takes_rng = _check_signature(fn, axes)
    entropy = np.random.default_rng(rng).integers(2**63, size=2).tolist()

    def keywords(index: Index) -> dict[str, Any]:
        point = {key: values[i] for (key, values), i in zip(axes.items(), index, strict=False)}
        if takes_rng:
            point["rng"] = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=index))
        return point

    points = ((index, keywords(index)) for index in np.ndindex(shape))
    with tqdm(total=total, disable=not progress, delay=1, leave=False) as bar:
        results = _Results(shape, bar.update)
        try:
            if executor is None:
                for index, point in points:
                    results.record(index, _call(fn, point))
            else:
                _run_on(executor, fn, points, results)
        except KeyboardInterrupt:
            finished = (results.errors != NOT_RUN).sum()
            warnings.warn(f"Interrupted after {finished} of {total} points.", stacklevel=2)

    failures = results.errors[(results.errors != "") & (results.errors != NOT_RUN)]
    if failures.size:
        message = f"{len(failures)} of {total} points failed; see .error. The first: {failures[0]}"
        warnings.warn(message, stacklevel=2)
    result = results.labelled(axes)
    return result if repeats > 1 else result.squeeze("repeat", drop=True)


class _Results:
    """The arrays that outcomes go straight into, so that a point takes 8 bytes for each."""

    def __init__(self, shape: Index, tick: Callable[[], object]) -> None:
        self.errors, self.tick = np.full(shape, None), tick
        self.errors.fill(NOT_RUN)  # Unlike np.full, this does not copy the text for each point.
        self.variables: dict[str, np.ndarray] = {}
        self.first_seen: dict[str, tuple[Index, int]] = {}

    def record(self, index: Index, outcome: Outcome) -> None:
        for place, (key, value) in enumerate({} if isinstance(outcome, str) else outcome.items()):
            if key not in self.variables:
                self.variables[key] = np.full(self.errors.shape, np.nan)
            self.variables[key][index] = value
            self.first_seen[key] = min(self.first_seen.get(key, (index, place)), (index, place))
        self.errors[index] = outcome if isinstance(outcome, str) else ""
        self.tick()

    def labelled(self, axes: Mapping[str, list]) -> xr.Dataset:
        """Variables come in the order of the grid, not in that in which points finished."""
        names = sorted(self.first_seen, key=self.first_seen.__getitem__)
        variables = {name: self.variables[name] for name in names}
        variables = variables or {"value": np.full(self.errors.shape, np.nan)}
        coords = {key: pd.Series(values).to_numpy() for key, values in axes.items()}
        dims = (*axes, "repeat")
        return xr.Dataset(
            {key: (dims, values) for key, values in {**variables, "error": self.errors}.items()},
            coords | {"repeat": np.arange(self.errors.shape[-1])},
        )


def _axes(grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise ValueError("grid must be a dict from keyword to values, such as {'rate': [0.1, 1]}.")
    axes = {}
    for key, values in grid.items():
        if key in RESERVED:
            raise ValueError(f"The result uses the name {key!r} itself. Rename that grid key.")
        refuse_masked(values, f"grid[{key!r}]")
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
        signature.bind(**dict.fromkeys([*axes, "rng"] if takes_rng else axes))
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


def _run_on(
    executor: Executor,
    fn: Callable[..., Any],
    points: Iterator[tuple[Index, dict]],
    results: _Results,
) -> None:
    """Keep the executor supplied with points. However this ends, the finished ones are recorded."""
    pending: dict[Future, Index] = {}
    finished: SimpleQueue[Future] = SimpleQueue()

    def wait_for_one() -> None:
        future = finished.get()
        results.record(pending[future], _outcome(future))
        del pending[future]

    try:
        for index, keywords in points:
            try:
                future = executor.submit(_task, fn, keywords, uuid.uuid4().hex)
            except RuntimeError as error:  # A worker's death broke the pool, or it was shut down.
                if not any(index):
                    raise
                results.record(index, f"{type(error).__name__}: {error}")
                continue
            pending[future] = index
            future.add_done_callback(finished.put)
            while len(pending) >= MOST_PENDING or not finished.empty():
                wait_for_one()
        while pending:
            wait_for_one()
    finally:
        for future, index in pending.items():
            if not future.cancel() and future.done():
                results.record(index, _outcome(future))
