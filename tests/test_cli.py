import errno
import socket
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest

import workbench as wb
from tests.support.cases import further
from workbench.cli import main
from workbench.ops.registry import Op
from workbench.optim.registry import ALL_OPS

SERVER = "workbench.dashboards.serving.server"


@pytest.fixture
def answer(monkeypatch):
    """In the place of a server's loop."""
    pytest.importorskip("panel")
    monkeypatch.setattr(f"{SERVER}._warm_up", Mock())
    monkeypatch.setattr(f"{SERVER}._answer", loop := AsyncMock())
    return loop


@pytest.mark.parametrize(
    ("option", "value"),
    [("--workers", "0"), ("--public-url", "example.edu"), ("--public-url", "https://a.edu:70000/")],
)
def test_a_bad_option_is_named_with_what_to_give(option, value, capsys):
    with pytest.raises(SystemExit):
        main(["serve", option, value])
    assert "Give " in capsys.readouterr().err


@pytest.mark.parametrize("port", ["-1", "70000", "web"])
def test_a_bad_port_is_named(port, capsys):
    with pytest.raises(SystemExit):
        main(["serve", "--port", port])
    assert "0 to 65535" in capsys.readouterr().err


def test_a_port_in_use_is_a_sentence():
    pytest.importorskip("panel")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="--port"):
        main(["serve", "--no-browser", "--port", str(taken.getsockname()[1])])


@pytest.mark.parametrize("names", [["softmax", "clip"], *further(list(ALL_OPS))], ids=len)
def test_check_prints_a_row_for_each_op_and_fails_on_a_wrong_one(names, capsys, monkeypatch):
    monkeypatch.setattr("workbench.checks.survey.ALL_OPS", {name: ALL_OPS[name] for name in names})
    main(["check"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert {(row[0], row[1]) for row in rows} == {
        (name, backend) for name in names for backend in ("reference", "fused")
    }
    assert {row[4] for row in rows} == {"right"}
    broken = Op(lambda x, backend: x * wb.stop_gradient(x), "", lambda rng: (np.ones(2),))
    monkeypatch.setattr("workbench.checks.survey.ALL_OPS", {"broken": broken})
    with pytest.raises(SystemExit, match=r"broken.*wrong"):
        main(["check"])


@pytest.mark.parametrize("password", ["", " a"])
def test_a_password_that_no_form_could_send_is_refused(password, capsys):
    with pytest.raises(SystemExit):
        main(["serve", "--password", password])
    assert "Choose another" in capsys.readouterr().err


def test_an_address_that_cannot_be_bound_is_a_sentence(monkeypatch):
    def refuse(address, **options):
        raise OSError(errno.EADDRNOTAVAIL, "Cannot assign requested address")

    pytest.importorskip("panel")
    monkeypatch.setattr(socket, "create_server", refuse)
    with pytest.raises(SystemExit, match="this computer's IPv4"):
        main(["serve", "--address", "127.0.0.9"])


@pytest.mark.parametrize("password", [[], ["--password", "secret"]])
def test_every_interface_gives_the_students_link_and_its_origin(
    password, answer, monkeypatch, capsys
):
    cards = {"lo": ["127.0.0.1"], "wifi": ["192.0.2.7"]}
    cards = {k: [Mock(family=socket.AF_INET, address=a) for a in v] for k, v in cards.items()}
    listener = Mock(**{"getsockname.return_value": ("0.0.0.0", 5006)})
    monkeypatch.setattr("socket.create_server", Mock(return_value=listener))  # Nothing listens.
    monkeypatch.setattr("psutil.net_if_addrs", lambda: cards)
    monkeypatch.setattr(f"{SERVER}.CAN_SHARE", False)
    main(["serve", "--address", "0.0.0.0", "--no-browser", "--workers", "3", *password])
    said = capsys.readouterr()
    assert "Students open http://192.0.2.7:5006/" in said.out
    assert "192.0.2.7:5006" in answer.call_args.args[3]
    assert "there is one worker" in said.err
    assert ("no password" in said.err) == (not password)


def test_lab_hands_out_the_lessons_and_never_writes_over_a_changed_one(
    tmp_path, monkeypatch, capsys
):
    pytest.importorskip("jupyterlab")
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launch := Mock())
    main(["lab", str(folder := tmp_path / "my course")])
    first, second, *rest = sorted(folder.iterdir())
    first.write_text("my answers")
    second.unlink()
    main(["lab", str(folder), "--", "--no-browser"])
    assert (first.read_text(), second.exists(), len(rest)) == ("my answers", True, 9)
    assert "Kept as they were: 00-tour.ipynb." in capsys.readouterr().out
    assert launch.call_args.args[0][-1] == "--no-browser"
    with pytest.raises(SystemExit, match="another folder"):
        main(["lab", str(first)])


@pytest.mark.parametrize("kind", [TypeError, OSError])
def test_only_a_failure_to_listen_is_blamed_on_the_address(kind, answer, monkeypatch):
    answer.side_effect = kind("A fault in a page")
    with pytest.raises(kind, match="A fault in a page"):
        main(["serve", "--no-browser", "--port", "0", "--workers", "1"])
    monkeypatch.setattr("socket.create_server", Mock(side_effect=kind("No such name")))
    with pytest.raises(SystemExit, match=r"No such name.*--address"):
        main(["serve", "--no-browser"])
