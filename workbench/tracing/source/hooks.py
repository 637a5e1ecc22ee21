"""All that rewritten code calls. Outside a transform, each hook hands back what it was given."""

import operator

from workbench.tracing.source.binding import bind, matched, shown
from workbench.tracing.source.seeing import entries, seen
from workbench.tracing.source.storing import attributes, items, stored, updated

__all__ = [
    "attributes",
    "bind",
    "entries",
    "items",
    "matched",
    "operator",
    "seen",
    "shown",
    "stored",
    "updated",
]
