"""Wrong answers and junk, handed to every exercise. The lessons themselves assert the right ones."""

import ast
import json
import re
import sys

import numpy as np
import pytest

from tests.support.cases import further
from workbench.lessons import originals

JUNK = [None, ..., "text", [], {}, np.ones(3), np.nan, -7, 0, 1e300, 10**400, object()]
JUNK += [lambda: 0, lambda *_: None, lambda *_: "text", lambda *_: 1 / 0, lambda *_: sys.exit()]
# For each lesson: the exercise, an answer as a student would type it, and what must be said.
ANSWERS = {
    "00": [
        (1, "lambda w: -wb.softmax(w)", "wrong sign"),
        (2, "0.2", "Too low"),
        (2, "0.4", "Too high"),
    ],
    "01": [
        (1, "lambda d: np.log(1 + np.exp(-d))", "is 0, where the solution has 1.9"),
        (1, "lambda d: np.log1p(np.exp(-d))", "infinity"),
        (2, "1", "a larger lead"),
    ],
    "02": [
        (1, "backward", "b2 is too small by a factor of 12, which is the batch size"),
        (2, "lambda image, kernel, g: (kernel, image)", "wrong shape"),
    ],
    "03": [
        (1, "lambda y, p: (1 + p * y) ** (1 / p)", "power = 1e-15"),
        (2, "3", "Too high"),
    ],
    "04": [
        (1, "optim.sgd(0.5)", "It diverged"),
        (1, "optim.sgd(0.001)", "The loss is 7.2 after 30 steps"),
        (1, "optim.Optimizer('sgd', 0.23, momentum=0.27)", "right"),
        (1, "optim.Optimizer('adam')", "The loss is"),
        (1, "0.1", "Pass an optimizer"),
        (1, "optim.sgd", "Pass an optimizer"),
        (1, "None", "optim.sgd"),
        (2, "optim.sgd(0.1)", "One is negative"),
    ],
    "05": [
        (1, "lambda x: x if x > 0 else 0.1 * x", "np.where"),
        (2, "[TensorSpec((None, 3))]", "takes float32"),
        (2, "[TensorSpec((1, 3), 'float64')]", "refuses a float64 table of shape (7, 3)"),
        (2, "[TensorSpec((None, None), 'float64')]", "4 columns"),
        (2, "TensorSpec((None, 3), 'float64')", "Pass a list"),
    ],
    "06": [(1, "1e3", "With 1,000 rows, Δ is 0.02"), (2, "0.5", "Δ is 0.1")],
    "07": [
        (1, "lambda noise: noise / 2", "A draw of length"),
        (1, "lambda noise: -noise", "does not refute"),
        (2, "1", "98.2%"),
    ],
    "08": [
        (1, "8", "With 8 terms the error"),
        (1, "20.0", "so are 19"),
        (2, "0.8", "moves 16 MB"),
        (3, "lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)", "NaN"),
    ],
    "09": [
        (1, "0.1", "vanishing"),
        (1, "6", "exploding"),
        (2, "1e-5", "rate too low"),
        (2, "100", "rate too high"),
    ],
    "10": [
        (1, "lambda x: (1 - np.cos(x)) / x**2", "cancellation in subtract"),
        (1, "lambda x: np.sin(x) ** 2 / x**2", "should be"),
        (2, "lambda v: np.sqrt(np.sum(v * v))", "overflow in multiply"),
    ],
}


def names_in(node, context):
    found = ast.walk(node)
    return {n.id for n in found if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def exercises_of(lesson, script):
    """The names after the folded cell. To save time, only the statements that it needs are run."""
    (path,) = (path for path in originals() if path.name.startswith(lesson))
    cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
    (last,) = (k for k, cell in enumerate(cells) if "jupyter" in cell["metadata"])
    statements = [s for cell in cells[: last + 1] for s in ast.parse("".join(cell["source"])).body]
    needed, kept = {"backward", "exercise_1", "exercise_2", "exercise_3"}, []
    for statement in reversed(statements):
        made = names_in(statement, ast.Store) if isinstance(statement, ast.Assign) else set()
        made.add(getattr(statement, "name", None))
        if made & needed or isinstance(statement, ast.Import | ast.ImportFrom):
            kept.insert(0, statement)
            needed |= names_in(statement, ast.Load)
    # The tracer reads a function's source, so that must be in a file.
    script.write_text(source := "\n".join(map(ast.unparse, kept)), encoding="utf-8")
    exec(compile(source, script, "exec"), names := {})
    return names


@pytest.mark.parametrize("lesson", ["04", *further(*sorted(set(ANSWERS) - {"04"}))])
def test_a_wrong_answer_is_told_what_happened(lesson, tmp_path):
    pytest.importorskip("ipywidgets")
    names = exercises_of(lesson, tmp_path / "lesson.py")
    exercises = {name for name in names if re.fullmatch(r"exercise_\d", name)}
    assert exercises == {f"exercise_{number}" for number, *_ in ANSWERS[lesson]}
    for number, answer, words in ANSWERS[lesson]:
        mark = names[f"exercise_{number}"].check(eval(answer, names))
        assert words in repr(mark)
        assert bool(mark) == (words == "right")
    for name in exercises:
        for junk in JUNK:
            mark = names[name].check(junk)
            assert not mark
            assert len(mark.diagnosis.split()) > 3
            # Only the student's own function may raise.
            assert callable(junk) or "It raised" not in mark.diagnosis


def test_every_lesson_has_its_answers_here():
    assert [path.name[:2] for path in originals()] == list(ANSWERS)
