"""Ordinary NumPy code that covers every function, with the shapes of its arguments.

Each module has ``ROWS``, and may name those that

- ``NEEDS_SIZES``: raise in a graph whose sizes are not known;
- ``NEEDS_VALUES``: raise in any graph, and under vmap;
- are ``RAGGED``: have a shape that depends on a mask, and so raise under vmap;
- have ``NO_ONNX`` form.
"""

import importlib
import pkgutil

_MODULES = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]

TABLE = {name: row for module in _MODULES for name, row in module.ROWS.items()}
assert len(TABLE) == sum(len(module.ROWS) for module in _MODULES), "Two rows have one name."
NEEDS_SIZES, NEEDS_VALUES, RAGGED, NO_ONNX = (
    {name for module in _MODULES for name in getattr(module, kind, ())}
    for kind in ("NEEDS_SIZES", "NEEDS_VALUES", "RAGGED", "NO_ONNX")
)
