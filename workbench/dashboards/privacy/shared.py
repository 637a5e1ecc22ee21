"""What the tabs share: the sliders' stops, the gradient check, and lines of printed code."""

import math
from typing import Any

import numpy as np
from scipy.special import expit

import workbench as wb
from workbench.checks.report import Report
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.settings import Values, decades
from workbench.dashboards.privacy.dataset import class_counts, classes_of, dataset_of, rarest
from workbench.data import Dataset
from workbench.data.schema import keys_of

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
CHECKED = "The training loss's gradient"
BEHIND = "The page did not yet show your last change. Read it, and press again."
IMPORTS = "import numpy as np\nimport workbench as wb"


def training(v: Values) -> dict[str, Any]:
    return {name: value for name, value in vars(v).items() if name in TRAINING}


def has_threshold(v: Values) -> bool:
    return v.loss == "logistic" and len(classes_of(v.data)) == 2


def recalled(v: Values) -> int | None:
    """The class whose recall is the score, where that is of one class."""
    if v.metric != "recall" or len(classes_of(v.data)) != 2:
        return None
    rarer = rarest(class_counts(v.data))
    return rarer if v.recall_of == "rarer" else 1 - rarer


def score_name(v: Values) -> str:
    if (k := recalled(v)) is not None:
        return f"recall of “{classes_of(v.data)[k]!s:.40}”"
    is_mean = v.metric in ("recall", "auc") and len(classes_of(v.data)) > 2
    return f"mean {METRICS[v.metric]} over the classes" if is_mean else METRICS[v.metric]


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
        fields = [f"    {name}={value!r}," for name, value in keys_of(data.schema).items()]
        lines = [f"frame = {data.frame.attrs['code']}", "schema = wb.data.Schema(", *fields, ")"]
    return "\n".join([*lines, "X, y = schema.encode(frame)"])


def in_plain_words(epsilon: float, delta: float) -> str:
    """No test has TPR > e^ε·FPR + δ, or the same with the tables swapped. This is the best one's luck."""
    chance = math.ceil(1000 * (delta + (1 - delta) * expit(epsilon))) / 10
    budget = f"ε = {epsilon:g} and δ = {delta:g}" if delta else f"ε = {epsilon:g}"
    return f"At {budget}, from even odds, a guess about one row is right at most {chance:g}% of the time."


def credit(data: str | Dataset) -> str:
    return f" Data: {words}" if (words := dataset_of(data).credit) else ""
