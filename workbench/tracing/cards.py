"""Run a function on the card that holds its arguments, whichever card is current."""

import functools
import sys
from typing import Any

from workbench.arrays.devices import device_of
from workbench.arrays.trees import tree_leaves
from workbench.tracing.operands import F, Holder


def follows_device(f: F) -> F:
    """Put each call inside `device_of` its arguments, which may be trees and hold variables."""

    @functools.wraps(f)
    def placed(*args: Any, **kwargs: Any) -> Any:
        if "cupy" not in sys.modules:
            return f(*args, **kwargs)
        leaves = tree_leaves((args, kwargs))
        with device_of(*(x.value if isinstance(x, Holder) else x for x in leaves)):
            return f(*args, **kwargs)

    return placed  # type: ignore[return-value]
