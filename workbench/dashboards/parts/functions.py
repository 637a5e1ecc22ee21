"""A page from a function of its settings."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.settings import Setting, Values


class _FunctionPage(Dashboard):
    def _begin(self) -> None:
        self._catch_up()  # An exception is a sentence on the page, in a notebook too.


def page(
    function: Callable[..., Any] | None = None,
    /,
    *,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
    **controls: Setting,
) -> Any:
    """Turn a function into a dashboard, with a control for each named argument.

    It returns text, matplotlib axes or figures, Bokeh figures, a DataFrame or a gradient report, or a
    tuple of them. Its docstring goes above them. Call the result, with any settings, for a cell's output.

    >>> from workbench.dashboards import Slider
    >>> @page(x=Slider(0, 9), presets={"The largest": dict(x=9)})
    ... def square(x):
    ...     return f"Its square is {x**2}."
    >>> square(x=3)
    square(x=3)
    """
    for name, control in controls.items():
        if not isinstance(control, Setting):
            raise ValueError(
                f"{name} must be a Slider, Choice, Number, Toggle or Formula, but it is {control!r:.60}."
            )

    def decorate(function: Callable[..., Any]) -> type[Dashboard]:
        if not callable(function):
            raise ValueError("Name each control after its argument, as in @page(x=Slider(0, 9)).")
        try:
            (signature := inspect.signature(function)).bind_partial(**controls)
            signature.bind(**controls)
        except TypeError as error:
            raise ValueError(
                f"The controls of @page must be the arguments of {function.__name__}: {error}."
            ) from None
        own = {name: copy.copy(x) for name, x in controls.items()}
        for name, argument in signature.parameters.items():
            control, default = own.get(name), argument.default
            if control and not (control.has_value or default is None or default is argument.empty):
                control.name = name
                control.default = control.checked(default, Values())
        members = {
            "__doc__": function.__doc__,
            "__module__": function.__module__,
            "presets": presets or {},
            "compute": classmethod(lambda cls, settings: function(**vars(settings))),
        }
        return type(function.__name__, (_FunctionPage,), own | members)

    return decorate if function is None else decorate(function)
