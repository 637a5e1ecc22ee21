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
from workbench.dashboards.parts import uploads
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


def test_the_server_keeps_no_more_of_an_upload_than_the_limit(monkeypatch):
    monkeypatch.setattr(uploads, "MOST_BYTES", 5)
    files, refusals = [], []
    button = uploads.file_button("", lambda *file: files.append(file), refusals.append, "kind")
    for pieces in (3, 2):
        for _ in range(pieces):
            button._handle_msg({"status": "upload_event", "name": "t.csv", "data": b"ab"})
        button._handle_msg({"status": "finished"})
    assert (files, refusals) == ([("t.csv", b"abab")], [uploads.TOO_LARGE])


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
