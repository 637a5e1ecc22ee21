"""What the tracer says when going on would lose a gradient. The advice depends on who asked."""

import warnings
from typing import NoReturn

from workbench.tracing.lines import author_of, frame_outside, is_rewritten
from workbench.tracing.runs import RECORDING, RUN

OUTSIDE = "take this step before the call, and pass its result in."
UNKNOWN_SIZE = (
    "is not known in this trace. Give it in the TensorSpec, or use np.mean and reshape(-1, n)"
)
MATRIX = (
    "An np.matrix met a traced value. Use np.asarray of it, or .toarray() for .todense(), and @."
)
SPARSE = (
    "A sparse matrix can only multiply a traced array, with @. Write k * (A @ x), or A.toarray()."
)
WITHOUT_SOURCE = (
    "The workbench could not read this function's source, so only NumPy's own hooks work in it. "
    "Define it in a file, or a notebook cell without %time, and reload a file that has changed. Or write "
    "np.stack([a, b]) for np.array([a, b]), plain @ x for plain.dot(x), "
    "np.exp for math.exp, and np.zeros_like(x) for an array to fill."
)


class Untraceable(TypeError):
    """The code needs plain numbers here."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        if run := RUN.get():
            run.refusals.append(self)


class Masked(Untraceable, ValueError):
    """Like every other refusal of a masked entry, it is a ValueError too."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "A masked array has masked entries, which a trace does not follow. Select the others, as "
            "in w[~x.mask] * x.compressed(), or use x.filled(value)."
        )


def ways_out() -> str:
    """How a step can get plain arrays. In a graph or under vmap, ``stop_gradient`` gives none."""
    own_rule = "put it in a wb.custom_gradient function, whose body gets plain arrays"
    if RECORDING.get():
        return f"{own_rule}; or {OUTSIDE}"
    return f"{own_rule}; or, if it needs no gradient and no vmap, call it on wb.stop_gradient(x)."


def unsupported(name: str) -> NoReturn:
    raise Untraceable(
        f"The workbench cannot trace {name}. Write it with other NumPy functions; {ways_out()}"
    ) from None


def refuse_conversion(wanted: str) -> NoReturn:
    """Some code wants a traced value as a plain array or a Python number."""
    lost = f"A traced value cannot become {wanted}, which would drop its gradient."
    frame = frame_outside("engine")
    if frame and author_of(frame.f_code.co_filename) == "library":
        # Name the function that the user called, not the helper that it has reached.
        while frame.f_back and author_of(frame.f_back.f_code.co_filename) == "library":
            frame = frame.f_back
        module = frame.f_globals.get("__name__", "")
        if module.startswith("numpy.ma"):
            raise Masked
        package = ".".join(part for part in module.split(".")[:2] if not part.startswith("_"))
        name = "A function" if "<locals>" in frame.f_code.co_qualname else frame.f_code.co_qualname
        raise Untraceable(
            f"{lost} {name} in {package} asks for that, and the workbench does "
            f"not follow a library's code. Write this step in NumPy; {ways_out()}"
        )
    if frame and not is_rewritten(frame.f_code):
        raise Untraceable(f"{lost} {WITHOUT_SOURCE}")
    raise Untraceable(f"{lost} A call on this line asks for that. Write it in NumPy; {ways_out()}")


def warn(message: str) -> None:
    """A warning at the user's line."""
    frame, level = frame_outside(), 0
    while frame and author_of(frame.f_code.co_filename) != "user":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
