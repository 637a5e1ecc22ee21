"""Sweeps on Dask's worker processes, all on this computer."""

import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import xarray as xr

import workbench as wb
from workbench.studies.metrics import METRICS
from workbench.studies.tradeoff import MOST_TASKS

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")  # It comes with Dask.

PATIENCE = 120  # Seconds after which a test gives up, so that none can hang.


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    # By default Dask gives up a killed worker that takes over 15 seconds to start again.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": PATIENCE})
    with patient, cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


class Witness(distributed.WorkerPlugin):
    """Notes each finished task. The first worker to finish two stalls before it reports the second."""

    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def transition(self, key, start, finish, **details):
        if (start, finish) == ("executing", "memory"):
            (self.folder / f"{key}.{os.getpid()}.done").touch()
            self.count += 1
            if self.count == 2:
                with suppress(FileExistsError):
                    (self.folder / "claimed").mkdir()
                    (self.folder / f"{key}.{os.getpid()}.stalled").touch()
                    time.sleep(PATIENCE)


def notes(folder, kind):
    """Pairs of a task and a process id."""
    names = (path.name.split(".") for path in folder.glob(f"*.{kind}"))
    return [(key, int(pid)) for key, pid, _ in names]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.01)


def with_a_worker_killed(client, folder, study):
    """The study's result, and how many tasks it made."""
    client.wait_for_workers(2, timeout=PATIENCE)
    ours = {nanny.pid for nanny in client.cluster.workers.values()}
    client.register_plugin(Witness(folder), name="witness")
    with ThreadPoolExecutor(1) as background:
        running = background.submit(study, executor=client.get_executor())
        wait_until(lambda: notes(folder, "stalled") or running.done())
        assert not running.done(), running.result()
        [(lost, victim)] = notes(folder, "stalled")
        assert victim in ours - {os.getpid()}
        psutil.Process(victim).kill()
        result = running.result(PATIENCE)
    wait_until(lambda: victim not in {nanny.pid for nanny in client.cluster.workers.values()})
    client.wait_for_workers(2, timeout=PATIENCE)
    client.unregister_worker_plugin("witness")

    # It was midway: the victim had delivered one task, and another process had to redo its second.
    done = notes(folder, "done")
    assert sum(pid == victim for _, pid in done) == 2
    assert {pid for key, pid in done if key == lost} > {victim}
    return result, len({key for key, _ in done})


def test_a_sweep_survives_a_killed_worker(client, tmp_path):
    def loss(spread, classes, rng):
        losses = wb.sparse_softmax_cross_entropy(spread * rng.normal(size=(50, classes)), 0)
        return {"mean": losses.mean(), "worst": losses.max()}

    def study(**options):
        grid = {"spread": [1, 2, 4], "classes": [2, 10]}
        return wb.sweep(loss, grid, repeats=4, progress=False, **options)

    result, tasks = with_a_worker_killed(client, tmp_path, study)
    xr.testing.assert_identical(result, study())
    assert tasks == len(np.unique(result["mean"])) == 24


def tradeoff(**options):
    wine = wb.data.load("wine")
    X, y = wine.schema.encode(wine.frame)
    return wb.privacy_tradeoff(
        *(X[::2], y[::2], X[1::2], y[1::2]),
        epsilon=[5, 50],
        reg_lambda=np.geomspace(0.001, 1, 15),
        max_learning_rate=[0.05, 0.1, 0.2, 0.5, 1],
        metrics=METRICS,
        **options,
    )


@pytest.mark.exhaustive
def test_the_tradeoff_survives_a_killed_worker(client, tmp_path):
    result, tasks = with_a_worker_killed(client, tmp_path, tradeoff)
    xr.testing.assert_identical(result, tradeoff())
    assert tasks <= MOST_TASKS < result.sensitivity.size  # The rows did not go with each setting.


@pytest.mark.parametrize("backend", ["reference", "fused"])
def test_each_backend_gives_the_same_tradeoff_on_a_cluster(client, backend):
    result = tradeoff(backend=backend, executor=client.get_executor())
    xr.testing.assert_identical(result, tradeoff(backend=backend))


def test_equal_calls_are_not_merged(client):
    """Dask runs equal calls once, unless told otherwise. But a function may time or draw for itself."""
    options = {"repeats": 3, "executor": client.get_executor(), "progress": False}
    result = wb.sweep(lambda x: uuid.uuid4().int % 2**53, {"x": [1, 1]}, **options)
    assert len(np.unique(result.value)) == 6


def test_errors_and_grid_values_arrive_as_they_do_locally(client):
    def step(optimizer, size):
        return optimizer.update(1 / size, optimizer.init(0.0), 0.0)[0]

    grid = {"optimizer": [wb.optim.sgd(0.1), wb.optim.adam(0.3)], "size": [0, 2]}
    results = []
    for executor in (None, client.get_executor()):
        with pytest.warns(UserWarning, match="2 of 4 points failed.*ZeroDivisionError"):
            results.append(wb.sweep(step, grid, executor=executor, progress=False))
    xr.testing.assert_identical(*results)


def test_a_point_that_the_cluster_cancels_does_not_lose_the_others(client, tmp_path):
    def point(x):
        if x == 1:
            (tmp_path / f"{distributed.get_worker().get_current_task()}.0.stalled").touch()
            wait_until((tmp_path / "released").exists)
        return x

    def cancel():
        wait_until(lambda: notes(tmp_path, "stalled"))
        client.cancel(distributed.Future(notes(tmp_path, "stalled")[0][0], client))
        (tmp_path / "released").touch()

    with ThreadPoolExecutor(1) as background:
        background.submit(cancel)
        with pytest.warns(UserWarning, match="1 of 3 points failed.*cancelled"):
            result = wb.sweep(
                point, {"x": range(3)}, executor=client.get_executor(), progress=False
            )
    np.testing.assert_array_equal(result.value, [0, np.nan, 2])
