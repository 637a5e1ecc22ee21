"""The choice between a readable formula and its fused kernels."""

from typing import Literal, TypeAlias

Backend: TypeAlias = Literal["auto", "reference", "fused"]
BACKENDS: tuple[Backend, ...] = ("auto", "reference", "fused")

# Below this many elements the reference takes about a millisecond: not worth the wait for a compiler.
FUSED_FROM = 1 << 15
