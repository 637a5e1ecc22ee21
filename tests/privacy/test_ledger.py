"""A budget in a file, with real processes."""

import contextlib
import pickle
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from workbench.privacy import Budget

SAMPLE = Path(__file__).parents[1] / "samples" / "budget-1.sqlite"


@contextlib.contextmanager
def process(code, path):
    """It has the budget's class and the path, and has said that it is ready."""
    head = "import sys; from workbench.privacy import Budget; path = sys.argv[1]\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", head + code, path], **pipes) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            yield child
        finally:
            child.kill()


def test_it_outlives_its_object_and_keeps_a_history(tmp_path):
    Budget(1, 1e-5, path=(path := tmp_path / "my ledger #1?.db")).spend(0.25, 1e-6, what="a count")
    budget = pickle.loads(pickle.dumps(Budget(1, 1e-5, path=path)))
    budget.spend(0.5)
    with pytest.raises(ValueError, match=r"ε = 0\.25 and"):
        Budget(1, 1e-5, path=path).spend(0.5)
    history = budget.history
    assert history.drop(columns="time").values.tolist() == [[0.25, 1e-6, "a count"], [0.5, 0, ""]]
    assert (
        (pd.Timestamp.now("UTC") - history.time)
        .between(pd.Timedelta(0), pd.Timedelta(hours=1))
        .all()
    )


RACE = """
print("ready", flush=True); input()
budget, granted = Budget(1, path=path), 0
for _ in range(80):
    try:
        budget.spend(0.01); granted += 1
    except ValueError as error:
        assert "left" in str(error), error
print(granted)"""


def test_processes_that_race_to_make_it_and_to_spend_it_get_no_more_than_it_has(tmp_path):
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(process(RACE, tmp_path / "ledger")) for _ in range(3)]
        for child in children:
            print(file=child.stdin, flush=True)
        assert sum(int(child.stdout.readline()) for child in children) == 100
    assert len(Budget(1, path=tmp_path / "ledger").history) == 100


TRAINING = """
import pandas as pd
from workbench.privacy import tables
tables.outlined = lambda *_: (print("ready", flush=True), input())
frame = pd.DataFrame({"x": range(50), "y": 1.0})
tables.release_table(frame, "y", epsilon=0.6, budget=Budget(1, 1e-5, path=path))"""
WRITING = """
with Budget(1, 1e-5, path=path)._file() as file:
    file.execute("PRAGMA cache_size = 1")
    file.executemany("INSERT INTO charges VALUES ('', 0.1, 0, ?)", [["x" * 9000]] * 99)
    print("ready", flush=True); input()"""


def test_a_process_that_is_killed_has_paid_before_any_result_and_leaves_no_half_charge(tmp_path):
    for code in (TRAINING, WRITING):
        with process(code, path := tmp_path / "ledger"):
            pass
        budget = Budget(1, 1e-5, path=path)
        assert (budget.spent, list(budget.history.what)) == ((0.6, 1e-6), ["release_table of 'y'"])
    budget.spend(0.4)
    assert budget.remaining[0] == 0


def test_the_sample_of_version_1_opens_with_its_own_limits_only(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path)
    assert Budget(2, 1e-5, path=path).spent == (0.5, 1e-6)
    with pytest.raises(ValueError, match=r"made with \(ε, δ\) = \(2.0, 1e-05\)"):
        Budget(3, 1e-5, path=path)
    with contextlib.closing(sqlite3.connect(path)) as file:
        file.execute("PRAGMA user_version = 2")
    with pytest.raises(ValueError, match="Upgrade"):
        Budget(2, 1e-5, path=path)


def test_another_file_is_left_alone_and_a_lost_one_is_no_fresh_start(tmp_path):
    (table := tmp_path / "table.csv").write_text("a,b\n1,2\n" * 50)
    with contextlib.closing(sqlite3.connect(other := tmp_path / "other.db")) as file:
        file.execute("CREATE TABLE mine (x)")
    for path in (table, other, tmp_path, tmp_path / "no" / "folder"):
        before = path.is_file() and path.read_bytes()
        with pytest.raises(ValueError, match="cannot be used"):
            Budget(1, path=path)
        assert before == (path.is_file() and path.read_bytes())
    budget = Budget(1, path=tmp_path / "ledger")
    budget.path.unlink()
    with pytest.raises(ValueError, match="cannot be used"):
        budget.spend(0.1)
