"""The CPU's side: ``printing`` writes a kernel in LLVM's assembly language, and ``machine`` loads it."""

import lazy_loader

# LLVM takes a while to load.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["machine"])
