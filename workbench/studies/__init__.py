"""Studies compute and return data. Drawing it is left to ``plots`` and ``dashboards``."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["problems"])
