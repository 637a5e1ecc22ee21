"""An exercise that marks itself. "Wrong" teaches nothing, so it says where, and what kind of slip.

A teacher's mistake is an error, at once. A student's is only ever a sentence.
"""

import contextlib
import copy
import html
import inspect
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from workbench.checks.agreement import Expected, described, numbers
from workbench.checks.subject import argument_names

Test = Callable[[Any], Any]


@dataclass(frozen=True, repr=False)
class Mark:
    """What a check found. It is true only if the answer is right."""

    verdict: Literal["right", "wrong", "unanswered"]
    diagnosis: str

    def __bool__(self) -> bool:
        return self.verdict == "right"

    def __repr__(self) -> str:
        return f"{self.verdict}: {self.diagnosis}"

    def _repr_html_(self) -> str:
        # A notebook would read what lies between two dollar signs as mathematics.
        opened = '<p class="mathjax_ignore tex2jax_ignore" style="white-space: pre-wrap">'
        return f"{opened}<b>{self.verdict}</b>: {html.escape(self.diagnosis)}</p>"


class Exercise:
    """A question with its solution, and the cases that an answer must pass.

    A case is a tuple of arguments, for which the answer must return what the solution does.

    >>> slope = Exercise(lambda x: 2 * x, [(0.0,), (3.0,)])
    >>> slope.check(lambda x: -2 * x)
    wrong: The result has the wrong sign. It is -6, where the solution has 6.
    Input: x = 3.0

    Or it is a test: a function that takes the answer, and asserts with a sentence what must hold.
    That suits a number, an optimizer, or a question with many right answers.

    >>> def squares_to_two(root):
    ...     assert abs(root**2 - 2) < 0.01, f"Its square is {root**2:.3g}."
    >>> Exercise(2**0.5, [squares_to_two], hint="It is near 1.4.").check(1.5)
    wrong: Its square is 2.25.
    Hint: It is near 1.4.
    """

    def __init__(
        self, solution: Any, cases: Iterable[tuple[Any, ...] | Test], *, hint: str | None = None
    ) -> None:
        if solution is None or solution is ...:
            raise ValueError(f"solution is {described(solution)}. Give a right answer.")
        listed = list(cases) if isinstance(cases, Iterable) else []
        if not listed:
            raise ValueError(
                "cases must be a list with at least one tuple of arguments, as in [(1.0,), (2.0,)], "
                "or one function that takes the answer and asserts something of it."
            )
        self._solution, self._hint = solution, hint
        self._cases = [self._prepared(case, f"cases[{k}]") for k, case in enumerate(listed)]

    def check(self, answer: Any) -> Mark:
        """Try the answer on each case, up to the first that fails. Only Ctrl-C raises."""
        hint = f"\nHint: {self._hint}" if self._hint else ""
        if answer is None or answer is ...:
            words = (
                f"Put {self._wanted()} in the place of {'None' if answer is None else 'the dots'}."
            )
            return Mark("unanswered", words + hint)
        for case in self._cases:
            if fault := self._fault(answer, case):
                return Mark("wrong", fault + hint)
        count = len(self._cases)
        return Mark("right", f"It passes {f'all {count} cases' if count > 1 else 'the check'}.")

    @np.errstate(all="ignore")
    def _prepared(self, case: Any, name: str) -> Expected | Test:
        if isinstance(case, tuple) and callable(self._solution):
            try:
                case = Expected(self._solution, case)
            except (Exception, SystemExit) as error:
                words = _raised(error, self._solution)
                raise ValueError(f"The solution fails on {name}. {words}") from error
            if case.result is None:
                raise ValueError(f"The solution returns None for {name}. Have it return a result.")
        elif not callable(case):
            raise ValueError(
                f"{name} is {described(case)}. Make it a tuple of arguments, as in (x,) for one."
                if callable(self._solution)
                else f"The solution is no function, so {name} must be a test: a function that takes "
                "the answer and asserts something of it."
            )
        if fault := self._fault(self._solution, case):
            again = " Two runs of it must agree." if isinstance(case, Expected) else ""
            raise ValueError(f"The solution fails on {name}.{again} {fault}")
        return case

    def _wanted(self) -> str:
        if example := next((case for case in self._cases if isinstance(case, Expected)), None):
            names = argument_names(self._solution, len(example.args))
            return f"a function of ({', '.join(names)})"
        return "a list" if type(self._solution) is list else described(self._solution)

    @np.errstate(all="ignore")
    def _fault(self, answer: Any, case: Expected | Test) -> str:
        try:
            if callable(self._solution) and not callable(answer):
                return f"The answer must be {self._wanted()}, but it is {described(answer)}."
            if isinstance(case, Expected):
                words = case.fault(answer(*copy.deepcopy(case.args)))
            else:
                words = self._tested(answer, case)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            words = _raised(error, answer)
            if isinstance(case, Expected) and not _takes(answer, case.args):
                takes = f"it takes {inspect.signature(answer)}"
                return f"The answer must be {self._wanted()}, but {takes}."
        return (
            f"{words}\nInput: {self._shown(case)}"
            if words and isinstance(case, Expected)
            else words
        )

    def _tested(self, answer: Any, test: Test) -> str:
        if described(self._solution) == "a number":
            if (kind := described(answer)) != "a number":
                return f"The answer must be a number, but it is {kind}."
            if not np.isfinite(answer := np.asarray(numbers(answer)).item()):
                return f"The answer must be a finite number, but it is {answer}."
        try:
            returned = test(answer)
        except AssertionError as error:
            if _own_line(error, answer):
                raise
            line = traceback.extract_tb(error.__traceback__)[-1].line
            return str(error).strip() or f"It fails this test: {line or 'an assertion'}"
        # To ignore a False would pass every answer.
        if returned is not None:
            return f"The test returned {returned!r:.80}. A test must assert, and return nothing."
        return ""

    def _shown(self, case: Expected) -> str:
        names = argument_names(self._solution, len(case.args))
        with np.printoptions(precision=8, suppress=False, threshold=30, edgeitems=2):
            shown = [" ".join(repr(x).split()) for x in case.args]
        cut = (text if len(text) <= 400 else f"{text[:400]}…" for text in shown)
        return ", ".join(map("{} = {}".format, names, cut)) or "no arguments"


def _takes(answer: Any, args: tuple[Any, ...]) -> bool:
    """False only where the signature rules these arguments out. Some built-in functions have none."""
    with contextlib.suppress(Exception):
        signature = inspect.signature(answer)
        try:
            signature.bind(*args)
        except TypeError:
            return False
    return True


def _raised(error: BaseException, answer: Any) -> str:
    said = "".join(traceback.format_exception_only(error)).strip()
    said = said.removeprefix(f"{type(error).__module__}.")
    return f"It raised {said:.600}{_own_line(error, answer)}"


def _own_line(error: BaseException, answer: Any) -> str:
    """The last line of the answer's own file that ran on the way to the error, if the answer ran."""
    with contextlib.suppress(Exception):
        f = inspect.unwrap(getattr(answer, "func", answer))
        code = (f if hasattr(f, "__code__") else f.__call__).__code__
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename == code.co_filename]
        if any(frame.name == code.co_name for frame in own):
            return f"\nAt line {own[-1].lineno}: {own[-1].line}".removesuffix(": ")
    return ""
