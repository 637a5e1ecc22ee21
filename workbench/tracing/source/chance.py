"""Notice random draws. A graph would keep one for ever, and vmap would give all examples the same."""

import itertools
import random
from types import GeneratorType
from typing import Any

import numpy as np

from workbench.tracing.lines import is_rewritten
from workbench.tracing.runs import Run

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
MAKERS = np.random.default_rng, np.random.RandomState, random.Random


def is_a_draw(run: Run, f: Any, owner: Any, given: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether this call of a library's may give another result each time."""
    if f is next and given:
        is_foreign = isinstance(given[0], GeneratorType) and not is_rewritten(given[0].gi_code)
        return is_foreign or isinstance(given[0], itertools.count | itertools.cycle)
    if generators := [x for x in (owner, *given) if isinstance(x, GENERATORS)]:
        return any(x not in run.seeded for x in generators)
    is_scipys = owner is not None and f.__name__ == "rvs"
    return is_scipys and not isinstance(kwargs.get("random_state"), int)


def made_in(run: Run, make: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A generator that is seeded in the run draws the same numbers at every call."""
    made = make(*args, **kwargs)
    if any(isinstance(seed, int | np.integer | list | tuple) for seed in (*args, *kwargs.values())):
        run.seeded.append(made)
    return made


def state_of_generator(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else hash(generator.getstate())
    bits = getattr(generator, "bit_generator", getattr(generator, "_bit_generator", generator))
    parts = bits.state["state"].values()
    return [part.tobytes() if isinstance(part, np.ndarray) else part for part in parts]


def global_state() -> tuple[Any, ...]:
    """That of NumPy's and Python's own generators, which code that is not followed may use."""
    return state_of_generator(np.random.mtrand.get_bit_generator()), random.getstate()
