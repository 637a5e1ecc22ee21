"""How Numba compiles a sequential loop: which liberties the compiler may take, and the disk cache.

Fast-math is a set of separate permissions. ``contract`` fuses a·b + c into one instruction with one
rounding, and is always given. ``reassoc`` lets a sum be split over vector lanes, but would also
"simplify" an error term to nothing, so only ``add_in_any_order`` has it.
``nnan`` and ``ninf`` are never given: an overflow has to show.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}

# Numba notices an edit to a kernel's own file, but not to this one.
_DIGEST = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
_CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)


class _OptionalCache(FunctionCache):
    """The cache only saves time, so a full disk or a damaged file must not stop a kernel."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except _CACHE_ERRORS:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(*_CACHE_ERRORS):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point on its first call. It releases the GIL and is cached on disk."""
    function.__qualname__ += f"_{_DIGEST}"  # The cache file is named after this.
    compiled: Any = numba.njit(function, nogil=True, **OPTIONS)
    with suppress(RuntimeError):  # Numba found no folder that it may write to.
        compiled._cache = _OptionalCache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into its callers, where its values can stay in registers."""
    return numba.njit(
        function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS
    )


@intrinsic
def add_in_any_order(typing_context: Any, total: Any, term: Any) -> Any:
    """``total + term`` in the type of ``total``, for a running sum that may use vector lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        widened = context.cast(builder, values[1], term, total)
        return builder.fadd(values[0], widened, flags=("reassoc", "nsz"))

    return total(total, term), emit
