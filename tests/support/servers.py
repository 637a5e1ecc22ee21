import contextlib
import re
import subprocess
import sys
import threading
import time

import psutil


@contextlib.contextmanager
def running(module, *arguments, **options):
    """Run a server on loopback for the length of a block, and give the address that it prints."""
    command = [sys.executable, "-u", "-m", module, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes, **options) as server:
        reader, said = (
            threading.Thread(target=lambda: print(server.stdout.read(), end="", file=sys.stderr)),
            "",
        )
        try:
            while not (address := re.search(r"http://127\.0\.0\.\d:[1-9]\d*/", said)):
                line = server.stdout.readline()
                assert line, f"The server stopped:\n{said}"
                said += line
            reader.start()  # A full pipe would block the server.
            while not any(
                c.status == "LISTEN" for c in psutil.Process(server.pid).net_connections()
            ):
                assert server.poll() is None, "The server stopped."
                time.sleep(0.1)  # JupyterLab prints its link before it listens.
            yield address[0]
        finally:
            server.terminate()
            # JupyterLab does not exit if the signal finds it in the middle of a request.
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(15)
            server.kill()
            if reader.is_alive():
                reader.join()
