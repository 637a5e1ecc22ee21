import socket

import numpy as np
import pytest

import workbench as wb
from workbench.cli import main
from workbench.ops.registry import Op
from workbench.optim.registry import OPS


@pytest.mark.parametrize("port", ["-1", "70000", "web"])
def test_a_bad_port_is_named(port, capsys):
    with pytest.raises(SystemExit):
        main(["serve", "--port", port])
    assert "0 to 65535" in capsys.readouterr().err


def test_a_port_in_use_is_a_sentence():
    pytest.importorskip("panel")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="--port"):
        main(["serve", "--no-browser", "--port", str(taken.getsockname()[1])])


def test_check_prints_a_row_for_each_op_and_fails_on_a_wrong_one(capsys, monkeypatch):
    main(["check"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert {row[0] for row in rows} == set(OPS)
    assert {row[4] for row in rows} == {"right"}
    broken = Op(lambda x: x * wb.stop_gradient(x), "", lambda rng: (np.ones(2),))
    monkeypatch.setattr("workbench.checks.survey.OPS", {"broken": broken})
    with pytest.raises(SystemExit, match=r"broken.*wrong"):
        main(["check"])
