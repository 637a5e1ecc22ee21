"""The op registry in full: the ops, and every piece of an optimizer that can be differentiated."""

from typing import Any

import numpy as np

from workbench import optim
from workbench.ops import registry
from workbench.ops.registry import Op

# A transformation is checked on its second step, so that its state takes part.
_TWO_STEPS = """t = wb.optim.{}

def op(first, second, params):
    _, state = t.update(first, t.init(params), params)
    return t.update(second, state, params)[0]"""


def _step(name: str, formula: str, *args: Any, shown: str = "") -> tuple[str, Op]:
    t = getattr(optim, name)(*args)

    def op(first: Any, second: Any, params: Any) -> Any:
        _, state = t.update(first, t.init(params), params)
        return t.update(second, state, params)[0]

    source = _TWO_STEPS.format(f"{name}({shown or ', '.join(map(repr, args))})")
    return name, Op(op, formula, lambda rng: tuple(rng.normal(size=(3, 3, 4))), source=source)


def _projection(name: str, formula: str, *args: float) -> tuple[str, Op]:
    source = f"def op(x):\n    return wb.optim.{name}({', '.join(['x', *map(repr, args)])})"
    return name, Op(lambda x: getattr(optim, name)(x, *args), formula, _point, source=source)


def _point(rng: np.random.Generator) -> tuple[np.ndarray]:
    return (rng.normal(size=(3, 4)),)


ALL_OPS = registry.OPS | dict(
    [
        _step("trace", r"m \leftarrow g + d\,m", 0.9),
        _step("scale", r"u = s\,g", -0.1),
        _step("scale_by_learning_rate", r"u = -\eta\,g", 0.1),
        _step(
            "scale_by_schedule",
            r"u = s(t)\,g",
            optim.linear_schedule(1, 0, 4),
            shown="wb.optim.linear_schedule(1, 0, 4)",
        ),
        _step("add_decayed_weights", r"u = g + \lambda w", 0.1),
        _step("scale_by_rms", r"u = g / \sqrt{\nu + \epsilon}"),
        _step("scale_by_adam", r"u = \hat\mu / (\sqrt{\hat\nu} + \epsilon)"),
        _step("clip", r"u = \min(\max(g, -c), c)", 0.5),
        _step("clip_by_global_norm", r"u = g \min(1, c / \|g\|)", 1.0),
        _step("zero_nans", r"u = g \text{, or } 0 \text{ for NaN}"),
        _step(
            "apply_if_finite",
            r"u = t(g) \text{, or } 0",
            optim.trace(0.9),
            3,
            shown="wb.optim.trace(0.9), 3",
        ),
        _step("keep_params_nonnegative", r"u = \max(g, -w)"),
        _step(
            "keep_params_in",
            r"u = P(w + g) - w",
            optim.projection_l2_ball,
            shown="wb.optim.projection_l2_ball",
        ),
        _step("sgd", r"u = -\eta\,(g + d\,m)", 0.1, 0.9),
        _step("adam", r"u = -\eta\,\hat\mu / (\sqrt{\hat\nu} + \epsilon)", 0.1),
        _step("adamw", r"u = -\eta\,(\hat\mu / (\sqrt{\hat\nu} + \epsilon) + \lambda w)", 0.1),
        _step("adagrad", r"u = -\eta\,g / \sqrt{\textstyle\sum g^2 + \epsilon}", 0.1),
        _step("rmsprop", r"u = -\eta\,g / \sqrt{\nu + \epsilon}", 0.1),
        _projection("projection_non_negative", r"\max(x, 0)"),
        _projection("projection_box", r"\min(\max(x, a), b)", -0.5, 1.0),
        _projection("projection_l2_ball", r"x \min(1, r / \|x\|)", 1.0),
        _projection("projection_simplex", r"\max(x - \theta, 0)", 2.0),
    ]
)
