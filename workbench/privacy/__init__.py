"""Private linear models, which hide what any one row holds.

Bolt-on SGD (Wu et al., SIGMOD 2017) trains as usual and adds noise once: read ``plan`` and ``estimators``.
``tables`` goes from a raw table to a scored model in Gaussian steps, whose accounts are in ``gaussians``.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
