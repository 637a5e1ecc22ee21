import base64
import csv
import gc
import io
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import workbench as wb
from tests.support.screens import Screen
from workbench.dashboards import BoxCox, Dashboard, Privacy, Slider
from workbench.dashboards.parts import connection
from workbench.dashboards.parts.background import Lane
from workbench.dashboards.parts.fields import join_names, split_names
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.uploads import TOO_LARGE, Upload
from workbench.data.tables.writing import as_csv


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


class Inbox(Dashboard):
    first, second = Upload(), Upload()

    @classmethod
    def compute(cls, settings):
        return "It takes two files."


def send(page, name, *pieces):
    for start, data in pieces:
        page.ask("piece", name=name, start=start, data=base64.b64encode(data).decode())


def delivered(page, name, size):
    page.act("upload", name=name, filename="t.csv", size=size)
    file = getattr(page.dashboard, name)
    return file.refusal or file.content


def test_the_server_keeps_no_more_of_an_upload_than_the_limit(monkeypatch):
    monkeypatch.setattr(connection, "MOST_BYTES", 5)
    page = Screen(Inbox())
    assert delivered(page, "first", 6) == TOO_LARGE
    send(page, "first", *((start, b"abc") for start in (0, 3, 6, 9)))
    assert len(page._connection._arriving["first"]) <= 6
    send(page, "first", (0, b"abcde"))
    assert delivered(page, "first", 5) == b"abcde"


def test_a_file_that_is_longer_than_it_says_is_refused(monkeypatch):
    monkeypatch.setattr(connection, "MOST_BYTES", 5)
    send(page := Screen(Inbox()), "first", (0, b"abc"), (3, b"def"))
    assert delivered(page, "first", 5) == TOO_LARGE


def test_pieces_never_join_with_those_of_another_file_and_a_missing_one_is_noticed():
    page = Screen(Inbox())
    send(page, "first", (0, b"an abandoned file"), (0, b"ab"))
    send(page, "second", (0, b"wx"), (2, b"yz"))
    send(page, "first", (2, b"cd"))
    assert [delivered(page, name, 4) for name in ("first", "second")] == [b"abcd", b"wxyz"]
    assert delivered(page, "first", 0) == b""
    send(page, "first", (2, b"cd"))
    assert "could not read" in delivered(page, "first", 4)


@pytest.mark.parametrize("kind", [BoxCox, Privacy])
def test_an_upload_is_freed_with_its_dashboard(kind):
    page, frame = Screen.served(kind, {"epochs": "1"}), wb.data.load("blobs", n=400).frame
    page.upload(frame)
    page.set(view=kind.view.default)
    if kind is Privacy:
        page.set(view="release")
        page.press("Release a model")
        page.upload(frame, "rows")
    view = page.dashboard
    files = [view.upload, getattr(view, "rows", view.upload)]
    assert [len(file.table) for file in files] == [400, 400]
    held = [weakref.ref(x) for file in files for x in (file, file.table)]
    for lane in (view._actions, view._work):
        lane.submit((idle := threading.Event()).set)
        assert idle.wait(60)
    del page, view, files
    for _ in range(2):  # The first frees the page, and with it what was remembered of its tables.
        gc.collect()
    assert [x() for x in held] == [None] * 4


def test_visitors_who_ask_at_once_share_one_computation():
    calls, barrier = [], threading.Barrier(4)
    slow = remember(lambda data, k: calls.append(threading.Event().wait(0.05)) or len(calls))
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda _: (barrier.wait(), slow("wine", 1))[1], range(4))] == [1] * 4


def test_long_jobs_do_not_stall_a_short_one():
    gate, short = threading.Event(), threading.Event()
    for _ in range(40):
        Lane().submit(lambda: gate.wait(120))
    Lane().submit(short.set)
    is_done = short.wait(60)
    gate.set()
    assert is_done


def test_the_newest_request_wins_and_an_overtaken_result_never_passes_for_it():
    started, gate, asked = threading.Event(), threading.Event(), []

    class Slow(Dashboard):
        x = Slider(0, 9)

        @classmethod
        def compute(cls, settings):
            asked.append(settings.x)
            if settings.x == 1:
                started.set()
                assert gate.wait(60)
            return f"It is {settings.x}."

    page = Screen(Slow())
    for x in "123":
        page.ask("set", name="x", value=x)
        assert started.wait(60)
    assert page.state == "busy"
    gate.set()
    page.until(lambda: page.state != "busy")
    assert (page.text("body"), asked) == ("It is 3.", [0, 1, 3])


def test_the_overrides_of_the_last_table_go_when_a_file_is_refused():
    page = Screen(BoxCox())
    page.upload("x\n1\n2\n4\n")
    assert page.find("input[@data-do='override']")
    page.upload("", size=10**9)
    assert "more than 50 MB" in page.errors[0]
    assert not page.find("input[@data-do='override']")
