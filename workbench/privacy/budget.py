"""Privacy is spent: k results about the same rows are together (Σε, Σδ)-private.

A ledger is only true while there is one of it. So copies of an estimator share their budget. One in
memory refuses to spend from another process. One in a file is shared by all who open that file.
"""

import contextlib
import datetime as dt
import math
import os
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.arrays.arguments import check_number

APPLICATION, VERSION = 0x67776262, 1  # In a ledger file's header.
PATIENCE = 60  # Seconds to wait for another process.
Entry = tuple[str, float, float, str]  # When, ε, δ and for what.
SLACK = 1e-9  # As a share of the budget, so that ten fits at 0.1 can spend a budget of 1.


class PrivacyWarning(UserWarning):
    """The result is not covered by the guarantee."""


class Budget:
    """The most ε > 0 and 0 ≤ δ < 1 that fits may spend together. Pass it as a fit's ``budget``.

    With a ``path`` the ledger is an SQLite file, which outlives the process. It is made if it is not there.

    >>> budget = Budget(1.0)
    >>> budget.spend(0.75)
    >>> budget.spent, budget.remaining
    ((0.75, 0.0), (0.25, 0.0))
    """

    def __init__(
        self, epsilon: float, delta: float = 0.0, *, path: str | os.PathLike[str] | None = None
    ) -> None:
        self.epsilon = check_number("epsilon", epsilon, above=0)
        self.delta = check_number("delta", delta, at_least=0, below=1)
        self.path = None if path is None else Path(path).expanduser().resolve()
        self._ledger: list[Entry] = []
        self._lock, self._process = threading.Lock(), os.getpid()
        if self.path:
            with self._file("rwc"):
                pass

    @property
    def history(self) -> pd.DataFrame:
        """Each charge: its ``time``, ``epsilon`` and ``delta``, and ``what`` it was for."""
        table = pd.DataFrame(self._entries(), columns=["time", "epsilon", "delta", "what"])
        return table.assign(time=pd.to_datetime(table.time, utc=True))

    @property
    def spent(self) -> tuple[float, float]:
        """The sums of ε and of δ so far."""
        return _sums(self._entries())

    @property
    def remaining(self) -> tuple[float, float]:
        """What is left of ε and of δ."""
        return self._left(self._entries())

    def spend(self, epsilon: float, delta: float = 0.0, *, what: str = "") -> None:
        """Record a result, or raise and record nothing if that would overspend."""
        if epsilon != math.inf:
            check_number("epsilon", epsilon, above=0)
        check_number("delta", delta, at_least=0, below=1)
        entry = (
            dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
            float(epsilon),
            float(delta),
            str(what),
        )
        if self.path:
            with self._file() as file:
                self._check_room(file.execute("SELECT * FROM charges").fetchall(), entry)
                file.execute("INSERT INTO charges VALUES (?, ?, ?, ?)", entry)
            return
        if self._process != os.getpid():
            raise ValueError(
                "This Budget was pickled or is in another process, so its spending would not reach "
                "the original. Give it a path, or fit in the process that made it, with n_jobs=1."
            )
        with self._lock:
            self._check_room(self._ledger, entry)
            self._ledger.append(entry)

    def _check_room(self, entries: list[Entry], entry: Entry) -> None:
        epsilon, delta = _sums([*entries, entry])
        if epsilon > self.epsilon * (1 + SLACK) or delta > self.delta * (1 + SLACK):
            left = self._left(entries)
            repair = (
                "Ask for less." if self.delta or not entry[2] else "Make a Budget with a delta."
            )
            raise ValueError(
                f"This would spend ε = {entry[1]:g} and δ = {entry[2]:g}, but the budget has only "
                f"ε = {left[0]:g} and δ = {left[1]:g} left. {repair}"
            )

    def _left(self, entries: list[Entry]) -> tuple[float, float]:
        epsilon, delta = _sums(entries)
        return max(0.0, self.epsilon - epsilon), max(0.0, self.delta - delta)

    def _entries(self) -> list[Entry]:
        if not self.path:
            return self._ledger
        with self._file() as file:
            return file.execute("SELECT * FROM charges ORDER BY rowid").fetchall()

    @contextlib.contextmanager
    def _file(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """One transaction, with all other writers locked out. It is on the disk when the block ends."""
        assert self.path
        try:
            address = f"{self.path.as_uri()}?mode={mode}"
            with contextlib.closing(
                sqlite3.connect(address, timeout=PATIENCE, isolation_level=None, uri=True)
            ) as file:
                file.execute("PRAGMA synchronous = EXTRA")
                file.execute("BEGIN IMMEDIATE")
                if mode == "rwc" and not file.execute("SELECT * FROM sqlite_master").fetchone():
                    file.execute(f"PRAGMA application_id = {APPLICATION}")
                    file.execute(f"PRAGMA user_version = {VERSION}")
                    file.execute("CREATE TABLE limits (epsilon REAL, delta REAL)")
                    file.execute(
                        "CREATE TABLE charges (time TEXT, epsilon REAL, delta REAL, what TEXT)"
                    )
                    file.execute("INSERT INTO limits VALUES (?, ?)", (self.epsilon, self.delta))
                self._check_header(file)
                yield file
                file.execute("COMMIT")
        except sqlite3.Error as error:
            raise ValueError(
                f"The ledger {self.path} cannot be used: {error}. Nothing was spent. Check its path, or "
                "restore it from a copy and `spend` again what was spent since."
            ) from None

    def _check_header(self, file: sqlite3.Connection) -> None:
        kind, version = (
            file.execute(f"PRAGMA {x}").fetchone()[0] for x in ("application_id", "user_version")
        )
        if kind != APPLICATION:
            raise sqlite3.DatabaseError("it is not a budget's file")
        if version > VERSION:
            raise ValueError(
                f"The ledger {self.path} has version {version}. Upgrade gradient-workbench."
            )
        if (limits := file.execute("SELECT * FROM limits").fetchone()) != (
            self.epsilon,
            self.delta,
        ):
            raise ValueError(
                f"The ledger {self.path} was made with (ε, δ) = {limits}, not {self.epsilon, self.delta}. "
                "Open it with its own limits."
            )

    def __copy__(self) -> "Budget":
        return self

    def __deepcopy__(self, memo: Any) -> "Budget":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_process": None}

    def __repr__(self) -> str:
        path = f", path={str(self.path)!r}" if self.path else ""
        return f"Budget({self.epsilon:g}, {self.delta:g}{path}, spent={self.spent})"


def check_budget(budget: Any) -> None:
    if not isinstance(budget, Budget | None):
        raise ValueError(f"budget must be a wb.privacy.Budget or None, not {budget!r}.")


def _sums(entries: list[Entry]) -> tuple[float, float]:
    return math.fsum(x[1] for x in entries), math.fsum(x[2] for x in entries)
