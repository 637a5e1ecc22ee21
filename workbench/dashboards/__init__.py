"""The dashboards. Each is a page of ``workbench serve``, and also a notebook cell's output."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
