"""Classification metrics for many noisy models at once.

Scores have shape (models, rows) for two classes, where a positive score means class 1, and
(models, rows, classes) for more. Each metric gives one number for each model.
"""

from collections.abc import Sequence

import numpy as np

METRICS = ("accuracy", "balanced_accuracy", "recall", "auc")


def evaluate(
    scores: np.ndarray, labels: np.ndarray, metrics: Sequence[str]
) -> dict[str, np.ndarray]:
    """The named metrics. Recall is that of class 1, however common it is.

    With more than two classes, recall and AUC are means over the classes.
    """
    binary = scores.ndim == 2
    hits = (scores > 0) == (labels == 1) if binary else scores.argmax(axis=-1) == labels

    def recall(k: int) -> np.ndarray:
        return hits[:, labels == k].mean(axis=1)

    def one(metric: str) -> np.ndarray:
        if metric == "accuracy":
            return hits.view(np.uint8).sum(axis=1, dtype=np.uint32) / len(labels)
        present = np.unique(labels)
        if len(present) < 2:
            raise ValueError(f"{metric} needs two classes in y_test, but it holds only one.")
        if metric != "auc":
            return (
                recall(1) if binary and metric == "recall" else np.mean([*map(recall, present)], 0)
            )
        if binary:
            return _auc(scores, labels == 1)
        ranked = _like_probabilities(scores)
        return np.mean([_auc(ranked[..., k], labels == k) for k in present], axis=0)

    return {metric: one(metric) for metric in metrics}


def _like_probabilities(scores: np.ndarray) -> np.ndarray:
    """Numbers in the order of softmax's probabilities, without the ties of those that round to 1.

    Up to p = 1/2 it is log p, which is negative. Above, it is the log of the odds, which is positive.
    """
    ordered = np.sort(scores)
    rest = np.logaddexp.reduce(ordered[..., :-1], axis=-1, keepdims=True)
    return scores - np.where(scores > rest, rest, np.logaddexp(ordered[..., -1:], rest))


def _auc(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The chance that a positive row outranks a negative one, with half a point for a tie."""
    if positive.mean() > 0.5:  # It is quicker to look the rarer class up in the other.
        return 1 - _auc(scores, ~positive)
    ours, theirs = (np.sort(scores.compress(rows, axis=1)) for rows in (positive, ~positive))
    wins = [
        others.searchsorted(own, "left").sum() + others.searchsorted(own, "right").sum()
        for own, others in zip(ours, theirs, strict=True)
    ]
    return np.array(wins) / (2 * ours.shape[1] * theirs.shape[1])
