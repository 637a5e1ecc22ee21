import errno
import os
import subprocess
import sys

import numba
import pytest

from workbench.arrays import compiling, threads


def test_threaded_work_can_nest_and_passes_errors_on():
    done = []
    threads.run_in_threads(
        lambda i: threads.run_in_threads(done.append, range(i, i + 10)), range(0, 100, 10)
    )
    assert sorted(done) == list(range(100))
    with pytest.raises(ZeroDivisionError):
        threads.run_in_threads(lambda i: 1 / (i - 7), range(20))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")
def test_a_forked_child_gets_working_threads():
    script = """
import os, threading
from workbench.arrays import threads
threads.thread_count = lambda: 2
def meet():
    barrier = threading.Barrier(2, timeout=20)
    threads.run_in_threads(lambda _: barrier.wait(), range(2))
meet()
if (child := os.fork()) == 0:
    meet()
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""
    assert (
        subprocess.check_output([sys.executable, "-W", "ignore", "-c", script], text=True) == "0\n"
    )


def test_kernels_compile_where_no_cache_can_be_written():
    def double(x):
        return 2 * x

    double.__code__ = double.__code__.replace(co_filename="<nowhere>")
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(double, cache=True)
    assert compiling.kernel(double)(21) == 42


@pytest.mark.parametrize("before", ["", "work()"], ids=["no pool yet", "pool closed"])
def test_a_thread_may_outlive_the_main_one(before):
    script = f"""
import threading
def work():
    from workbench.arrays import threads
    threads.thread_count, done = lambda: 2, []
    threads.run_in_threads(done.append, range(5))
    return sorted(done)
{before}
threading.Thread(target=lambda: (threading.main_thread().join(), print(work()))).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0, 1, 2, 3, 4]\n"


def fresh_kernel():
    def triple(x):
        return 3 * x

    return compiling.kernel(triple)


def test_kernels_run_when_the_disk_is_full(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "replace", full)
    assert fresh_kernel()(14) == 42
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_written_anew(files, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    fresh_kernel()(1)
    [path] = tmp_path.rglob(files)
    path.write_bytes(path.read_bytes()[:40])
    second, third = fresh_kernel(), fresh_kernel()
    assert (second(14), third(14)) == (42, 42)
    assert (len(second.stats.cache_hits), len(third.stats.cache_hits)) == (0, 1)
