import socket

import pytest

from workbench.cli import main


@pytest.mark.parametrize("port", ["-1", "70000", "web"])
def test_a_bad_port_is_named(port, capsys):
    with pytest.raises(SystemExit):
        main(["serve", "--port", port])
    assert "0 to 65535" in capsys.readouterr().err


def test_a_port_in_use_is_a_sentence():
    pytest.importorskip("panel")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="--port"):
        main(["serve", "--no-browser", "--port", str(taken.getsockname()[1])])
