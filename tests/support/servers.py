import contextlib
import re
import subprocess
import sys
import threading


@contextlib.contextmanager
def running(module, *arguments, **options):
    """Run a server on loopback for the length of a block, and give the address that it prints."""
    command = [sys.executable, "-u", "-m", module, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes, **options) as server:
        reader, said = threading.Thread(target=lambda: print(server.stdout.read())), ""
        try:
            while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\d*/", said)):
                line = server.stdout.readline()
                assert line, f"The server stopped:\n{said}"
                said += line
            reader.start()  # A full pipe would block the server.
            yield address[0]
        finally:
            server.terminate()
            server.wait()
            if reader.is_alive():
                reader.join()
