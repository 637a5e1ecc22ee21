"""Four ways in which training fails or surprises, each with its cure."""

from workbench.dashboards.parts.state import Preset

DEEP = {"depth": 8, "optimizer": "momentum", "rate": 0.01, "steps": 300}
LARGE = {"depth": 6, "activation": "relu", "rate": 0.01, "steps": 300}
DEAD = {"activation": "relu", "steps": 300}
EDGE = {"view": "sharpness", "loss": "squared error", "optimizer": "sgd", "depth": 2, "steps": 1500}

PRESETS = {
    "A deep sigmoid network": Preset(
        "A sigmoid's slope is at most ¼, so each layer passes back a fraction of the gradient.",
        **DEEP, activation="sigmoid",
    ),
    "…cured by tanh": Preset(
        "tanh has a slope of 1 at 0, so the gradient reaches the first layer whole.",
        **DEEP, activation="tanh",
    ),
    "A bad initial scale": Preset(
        "Weights five times too large multiply the signal by five at each layer, there and back.",
        **LARGE, scale=5.0,
    ),
    "…cured by layer norm": Preset(
        "The weights are as large as before, but each layer's output is scaled back to a size of 1.",
        **LARGE, scale=5.0, normalize=True,
    ),
    "Dead ReLUs": Preset(
        "One long step pushes a unit below 0 for every row. There its slope is 0, so it stays.",
        **DEAD, rate=0.5,
    ),
    "…cured by a lower rate": Preset(
        "With short steps a unit is seldom thrown off all the rows at once.",
        **DEAD, rate=0.01,
    ),
    "The edge of stability": Preset(
        "Descent seeks out sharper ground, until it is as sharp as the rate can bear.",
        **EDGE, rate=0.1,
    ),
    "…avoided by a lower rate": Preset(
        "The edge is now far above, so the loss falls smoothly. It also falls far more slowly.",
        **EDGE, rate=0.02,
    ),
}  # fmt: skip
