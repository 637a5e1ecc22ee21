import asyncio
import csv
import gc
import io
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import workbench as wb
from workbench.dashboards.parts import picking
from workbench.dashboards.parts.background import Background, in_thread
from workbench.dashboards.parts.downloads import as_csv
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.settings import join_names, split_names


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers():
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "-1\n=2"]
    plain = ["-1.5", "+3", "a=b", "<=50K", "Łódź"]
    frame = pd.DataFrame({"=x": risky + plain, "n": -1.5, "c": pd.Categorical(["=c"] * 13)})
    head, *rows = csv.reader(io.StringIO(as_csv(frame).decode("utf-8-sig"), newline=""))
    assert head == ["'=x", "n", "c"]
    assert rows == [[cell, "-1.5", "'=c"] for cell in [f"'{cell}" for cell in risky] + plain]


def test_any_column_name_survives_a_link():
    names = ["a", " b", 'c,"d"', "e\nf", "", "1"]
    assert split_names(join_names(names)) == names


def delivered(*messages):
    """What a button makes of (pick, size, start, data) messages."""
    outcomes = []
    button = picking.FileButton(
        "", lambda _, content: outcomes.append(content), outcomes.append, ""
    )
    for message in messages:
        button._handle_msg(
            dict(zip(("pick", "size", "start", "data"), message, strict=False), name="")
        )
    return outcomes


def test_the_server_keeps_no_more_of_an_upload_than_the_limit(monkeypatch):
    monkeypatch.setattr(picking, "MOST_BYTES", 5)
    understated = [(2, 5, start, b"abc") for start in (0, 3, 6, 9)]
    assert delivered((1, 6), *understated, (3, 5, 0, b"abcde")) == [picking.TOO_LARGE] * 2 + [
        b"abcde"
    ]


def test_pieces_join_in_their_own_order_and_never_with_those_of_another_file():
    assert delivered((1, 4, 2, b"cd"), (1, 4, 0, b"ab"), (2, 0, 0, b"")) == [b"abcd", b""]
    mixed = [(1, 4, 0, b"ab"), (2, 4, 2, b"yz"), (1, 4, 2, b"cd"), (2, 4, 0, b"wx")]
    assert delivered(*mixed) == [b"wxyz"]


@pytest.mark.parametrize("kind", ["BoxCox", "Privacy"])
def test_an_upload_is_freed_with_its_dashboard(kind):
    view = getattr(wb.dashboards, kind)()
    view._upload._receive("t.csv", wb.data.load("blobs", n=99).frame.to_csv(index=False).encode())
    view.view = next(iter(view.param["view"].options))
    table = weakref.ref(getattr(view.data, "frame", view.data))
    assert len(table()) == 99
    del view
    gc.collect()
    assert table() is None


def test_visitors_who_ask_at_once_share_one_computation():
    calls, barrier = [], threading.Barrier(4)
    slow = remember(lambda data, k: calls.append(threading.Event().wait(0.05)) or len(calls))
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda _: (barrier.wait(), slow("wine", 1))[1], range(4))] == [1] * 4


def test_long_jobs_do_not_stall_a_short_one_and_the_newest_request_wins():
    async def classroom():
        gate, shown, done = threading.Event(), [], asyncio.Event()
        long_jobs = [in_thread(lambda: gate.wait(60)) for _ in range(40)]
        background = Background(lambda busy: None)
        for k in range(3):
            background.submit(lambda k=k: lambda: (shown.append(k), done.set()))
        await done.wait()
        gate.set()
        return shown, await asyncio.gather(*long_jobs)

    assert asyncio.run(classroom()) == ([2], [True] * 40)


def test_a_cancelled_job_never_reaches_the_page_and_a_later_one_does():
    async def visit():
        started, gate, shown, done = threading.Event(), threading.Event(), [], asyncio.Event()
        background = Background(lambda busy: None)
        background.submit(lambda: (started.set(), gate.wait(60), lambda: shown.append("old"))[-1])
        await in_thread(lambda: started.wait(60))
        background.cancel()
        background.submit(lambda: lambda: (shown.append("new"), done.set()))
        gate.set()
        await done.wait()
        return shown

    assert asyncio.run(visit()) == ["new"]


def test_the_overrides_of_the_last_table_go_when_a_file_is_refused():
    upload = wb.dashboards.BoxCox()._upload
    upload._receive("t.csv", b"x\n1\n2\n4\n")
    assert len(upload._overrides) == 2
    upload.button._handle_msg({"pick": 1, "name": "big.csv", "size": 10**9})
    assert "more than 50 MB" in upload._problem.object
    assert len(upload._overrides) == 0
