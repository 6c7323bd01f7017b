"""Run by .ci/log. The cluster's processes listen on the loopback address only."""

import duckdb
import pytest
from distributed import Client, LocalCluster
from toy_logs import GOLDEN, drive, scripted

from plausi.review import _table

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def rows(folder):
    return duckdb.read_parquet(str(folder / "*/*.parquet")).order("run, sequence").fetchall()


def test_a_cluster_writes_the_same_table_however_often_it_is_asked(tmp_path, plausi, monkeypatch):
    for _ in range(7):
        scripted(tmp_path / "logs", drive())
    monkeypatch.chdir(tmp_path)
    assert plausi("log", "table", "logs", GOLDEN, "-o", "here").status == 1
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        for _ in range(2):
            status, out, err = plausi(
                "log", "table", "logs", GOLDEN, "-o", "there", "--scheduler", cluster.scheduler_address
            )
            assert (status, "160 verdicts" in out, "dropped 2 verdicts" in err) == (1, True, True)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 16
    assert len(rows(tmp_path / "there")) == 160
    assert rows(tmp_path / "there") == rows(tmp_path / "here")


@pytest.mark.parametrize(("running", "words"), [(True, "has no workers"), (False, "no Dask scheduler answers")])
def test_a_cluster_that_cannot_work_is_refused_in_one_line(tmp_path, plausi, monkeypatch, running, words):
    monkeypatch.setattr(_table, "_CONNECT_TIMEOUT", 3)
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        address = cluster.scheduler_address
        if not running:
            cluster.close()
        status, _, err = plausi("log", "table", GOLDEN, "-o", tmp_path, "--scheduler", address)
    assert (status, words in err.splitlines()[-1]) == (2, True)
