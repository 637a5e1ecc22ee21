"""Bolt-on private SGD (Wu et al., SIGMOD 2017): train a convex model as usual, then add noise once.

The noise is scaled to the sensitivity Δ: the most that the weights can move when one row is replaced.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
