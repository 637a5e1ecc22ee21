"""Notice random draws. A graph would keep one for ever, and vmap would give all examples the same."""

import itertools
import random
from types import GeneratorType
from typing import Any

import numpy as np

from workbench.tracing.lines import author_of, is_rewritten
from workbench.tracing.runs import Run

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_ENDLESS = itertools.count, itertools.cycle
MAKERS = np.random.default_rng, np.random.RandomState, random.Random, *_ENDLESS


def is_a_draw(run: Run, f: Any, owner: Any, given: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether this call of a library's may give another result each time."""
    if f is next and given:
        # One that the run itself made starts afresh at each call.
        if isinstance(source := given[0], GeneratorType):
            code = source.gi_code
            return not is_rewritten(code) and author_of(code.co_filename) != "engine"
        return type(source) in _ENDLESS and source not in run.seeded
    if generators := [x for x in (owner, *given) if isinstance(x, GENERATORS)]:
        return any(x not in run.seeded for x in generators)
    is_scipys = owner is not None and f.__name__ == "rvs"
    return is_scipys and not isinstance(kwargs.get("random_state"), int)


def made_in(run: Run, make: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A generator that is seeded in the run draws the same numbers at every call."""
    made = make(*args, **kwargs)
    seeds = (isinstance(x, int | np.integer | list | tuple) for x in (*args, *kwargs.values()))
    if make in _ENDLESS or any(seeds):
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
