"""What the tabs share: the sliders' stops, the data, the gradient check, and lines of printed code."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

import workbench as wb
from workbench.checks.report import Report
from workbench.dashboards.parts.dashboard import Result, Values
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.settings import decades
from workbench.data import Dataset
from workbench.data.matching import column_named, positions

EPSILONS = decades(-2, 2, (1, 1.5, 2, 3, 5, 7))
LAMBDAS = decades(-5, 0)
RATES = (0.004, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 7.0, 15.0)  # 0.001/β to 4/β.
METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "recall": "recall",
    "auc": "AUC",
}
TRAINING = {"reg_lambda", "max_learning_rate", "loss", "epochs", "batch_size"}
RARE = 0.2  # A class is rare below this share, when there are two.
IMPORTS = "import numpy as np\nimport workbench as wb"


@dataclass(frozen=True, kw_only=True)
class PrivacyResult(Result):
    values: Values
    shown: Any  # What the open tab draws.
    checked: str = "The training loss's gradient"


_built_in = remember(lambda name: wb.data.load(name))


def dataset_of(data: str | Dataset) -> Dataset:
    return _built_in(data) if isinstance(data, str) else data


@remember
def class_counts(data: str | Dataset) -> np.ndarray:
    """How many rows each class has, and last how many have none."""
    frame, schema = dataset_of(data).frame, dataset_of(data).schema
    labels = positions(column_named(frame, schema.target), schema.classes)
    return np.roll(np.bincount(labels + 1, minlength=len(schema.classes) + 1), -1)


def rare_share(data: str | Dataset) -> float:
    """The share of the rarest class, if that is so small that accuracy misleads. Otherwise 0."""
    counts = class_counts(data)[:-1]
    present = counts[counts > 0]
    share = present.min() / present.sum() if len(present) else 0
    return float(share) if share * len(present) < 2 * RARE else 0.0


def training(v: Values) -> dict[str, Any]:
    return {name: value for name, value in vars(v).items() if name in TRAINING}


def has_threshold(v: Values) -> bool:
    return v.loss == "logistic" and len(dataset_of(v.data).schema.classes) == 2


def keywords(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def make_loss(kind: str, reg_lambda: float, classes: int = 2) -> Any:
    return getattr(wb.privacy, f"{'Softmax' if classes > 2 else kind.capitalize()}Loss")(reg_lambda)


def check_training(loss: Any, X: np.ndarray, y: np.ndarray, classes: int = 2) -> tuple[Report, str]:
    """A check of the objective on one batch, and the printed code that repeats it from X and y."""
    shape = (X.shape[1], classes) if classes > 2 else (X.shape[1],)
    report = wb.check_gradient(
        lambda w: np.mean(loss(X[-50:] @ w, y[-50:])) + loss.kernel_regularizer()(w),
        np.random.default_rng(0).normal(size=shape),
    )
    return (
        report,
        f"""loss = wb.privacy.{type(loss).__name__}({loss.reg_lambda})
check = wb.check_gradient(
    lambda w: np.mean(loss(X[-50:] @ w, y[-50:])) + loss.kernel_regularizer()(w),
    np.random.default_rng(0).normal(size={shape}),
)""",
    )


@remember
def check_on(data: str | Dataset, kind: str, reg_lambda: float) -> tuple[Report, str]:
    """`check_training` on a table's last rows."""
    frame, schema = dataset_of(data).frame, dataset_of(data).schema
    classes = len(schema.classes)
    return check_training(
        make_loss(kind, reg_lambda, classes), *schema.encode(frame[-50:]), classes
    )


def loading(data: str | Dataset) -> str:
    """The printed code that gives ``frame``, ``schema``, ``X`` and ``y``."""
    if isinstance(data, str) or "code" not in data.frame.attrs:
        first = (
            f"data = wb.data.load({data!r})" if isinstance(data, str) else "# data is your Dataset."
        )
        lines = [first, "frame, schema = data.frame, data.schema"]
    else:
        fields = [f"    {name}={value!r}," for name, value in vars(data.schema).items()]
        lines = [f"frame = {data.frame.attrs['code']}", "schema = wb.data.Schema(", *fields, ")"]
    return "\n".join([*lines, "X, y = schema.encode(frame)"])


def in_plain_words(epsilon: float, delta: float) -> str:
    """No test has TPR > e^ε·FPR + δ, or the same with the tables swapped. This is the best one's luck."""
    chance = math.ceil(1000 * (delta + (1 - delta) * expit(epsilon))) / 10
    return (
        f"At ε = {epsilon:g}{f' and δ = {delta:g}' * bool(delta)}, from even odds, a guess about one "
        f"row is right at most {chance:g}% of the time."
    )


def credit(data: str | Dataset) -> str:
    return f" Data: {words}" if (words := dataset_of(data).credit) else ""
