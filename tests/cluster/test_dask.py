"""A real scheduler and worker processes, and what happens when they fail."""

import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from unittest import mock

import dask.config
import pandas as pd
import psutil
import pytest
import yaml
from distributed import Client

import shoal
from scripts.cluster import ISOLATED
from shoal import ShoalError, Tracker
from tests.cluster.nearby import habits, told
from tests.support import IMPORTABLE
from tests.tracker.streams import fed, log_of


def python(code, *given, prefix=(), **settings):
    command = [*prefix, sys.executable, *(["-c", code] if code else []), *map(str, given)]
    done = subprocess.run(
        command, env=os.environ | IMPORTABLE, text=True, capture_output=True, **settings
    )
    assert done.returncode == 0, done.stderr
    return done


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.slow
def test_labels_are_the_same_through_kills_and_changes_of_number(cluster, tmp_path):
    dask, stream, path = cluster(5), habits(18, 600), tmp_path / "saved.shoal"
    one, tracker = Tracker(), Tracker(shards=5, scheduler=dask.address)
    assert len({each["worker"] for each in tracker.shard_stats()}) == 5
    for start, shards in ((0, 2), (6, 1), (12, None)):
        for edges in stream[start : start + 6]:
            assert told(tracker, edges) == told(one, edges)
        if not shards:
            break
        tracker.save(path)
        address = tracker.shard_stats()[-1]["worker"]
        with Client(dask.address, set_as_default=False) as client:
            os.kill(client.run(os.getpid)[address], signal.SIGKILL)
        for call in (partial(tracker.update, []), partial(tracker.save, path), tracker.links):
            with pytest.raises(ShoalError, match=f"the worker at {address} is gone"):
                call()
        tracker.close()
        tracker = Tracker.load(path, shards, dask.address)
    [stats] = tracker.shard_stats()
    assert stats["pairs"] == one.stats()["pairs"] and min(list(stats.values())[1:]) > 0

    with Client(dask.address, set_as_default=False) as client:

        def sites():
            import gc

            return sum(type(each).__name__ == "Remote" for each in gc.get_objects())

        assert sum(client.run(sites).values()) >= 1
        del tracker, call
        until(lambda: not any(client.run(sites).values()))


@pytest.mark.slow
def test_a_frozen_worker_is_lost_and_then_passed_over(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.cluster.session.PATIENCE", 4)
    dask, stream, path = cluster(2), habits(4), tmp_path / "saved.shoal"
    with fed(stream[:3], shards=2, scheduler=dask.address) as tracker:
        tracker.save(path)
        dask.workers[1].send_signal(signal.SIGSTOP)
        with pytest.raises(ShoalError, match="has not answered for 4 s"):
            tracker.save(path)
    monkeypatch.setattr("shoal.cluster.session.GRACE", 1)
    with Tracker.load(path, 2, dask.address) as tracker:
        assert told(tracker, stream[3]) == told(fed(stream[:3]), stream[3])
        assert len({each["worker"] for each in tracker.shard_stats()}) == 1
        dask.scheduler.kill()
        dask.workers[0].wait(60)
        with pytest.raises(ShoalError, match="is gone"):
            tracker.update(stream[3])


CUT_OFF = """
import sys, pytest
from contextlib import ExitStack
from pathlib import Path
from scripts.cluster import Dask, Network
from tests.cluster.nearby import habits
from tests.tracker.streams import fed
import shoal.cluster.session

shoal.cluster.session.PATIENCE = 4
with ExitStack() as stack:
    cluster = stack.enter_context(Dask(Path(sys.argv[1]), network := Network(stack)))
    cluster.add_worker(), cluster.add_worker()
    tracker = stack.enter_context(fed(habits(2), shards=2, scheduler=cluster.address))
    assert min(network.traffic()) > 10_000
    network.cut(1)
    with pytest.raises(shoal.ShoalError, match="the worker at tcp://10.0.0.3:"):
        tracker.update(habits(1)[0])
"""


@pytest.mark.slow
def test_a_worker_that_is_cut_off(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "ip", "link"]).returncode:
        pytest.skip("this system gives no network namespaces")
    python(CUT_OFF, tmp_path, prefix=ISOLATED)


def test_a_scheduler_that_is_not_there_or_has_no_workers(cluster):
    empty = cluster(0)
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        with pytest.raises(ShoalError, match=f"no worker of the Dask scheduler at {empty.address}"):
            Tracker(shards=2, scheduler=empty.address)
        empty.scheduler.kill()
        empty.scheduler.wait()
        with pytest.raises(ShoalError, match=f"cannot reach the Dask scheduler at {empty.address}"):
            Tracker(shards=2, scheduler=empty.address)


def test_a_worker_with_another_version(cluster, tmp_path):
    source, other = Path(shoal.__file__).parent, tmp_path / "other" / "shoal"
    shutil.copytree(source, other, ignore=shutil.ignore_patterns("__pycache__"))
    with (other / "errors.py").open("a") as file:
        file.write("# A later release.\n")
    (dask := cluster(1)).add_worker(PYTHONPATH=str(other.parent))
    with pytest.raises(
        ShoalError, match=r"has shoal \w{8} with .*and this process has shoal \w{8}"
    ):
        Tracker(shards=2, scheduler=dask.address)


@pytest.mark.slow
def test_tls_as_the_docs_set_it_up(cluster, tmp_path):
    pem, deployed = tmp_path / "dask.pem", Path(__file__).parents[2] / "deploy/cluster/dask.yaml"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=shoal -days 1"
    subprocess.run([*command.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    text = deployed.read_text().replace("/run/secrets", str(tmp_path))
    (tmp_path / "dask.yaml").write_text(text)
    secured = cluster(2, {"DASK_CONFIG": str(tmp_path / "dask.yaml")}, protocol="tls")
    stream, tls = habits(3), yaml.safe_load(text)["distributed"]["comm"]["tls"]
    settings = {
        "distributed.comm.tls": dask.config.merge(dask.config.get("distributed.comm.tls"), tls)
    }
    with (
        mock.patch.object(Client, "start", autospec=True, side_effect=Client.start) as start,
        pytest.raises(ShoalError, match="cannot reach the Dask scheduler at tls://"),
    ):
        Tracker(shards=2, scheduler=secured.address)
    assert start.call_args.args[0].status == "closed"
    with dask.config.set(settings), fed(stream[:2], shards=2, scheduler=secured.address) as tracker:
        assert told(tracker, stream[2]) == told(fed(stream[:2]), stream[2])


SCRIPT = """
import psutil, shoal, sys
tracker = shoal.Tracker(shards=2)
print(tracker.update([("a", "b"), ("b", "c")]).changed.to_dict())
processes = [psutil.Process(), *psutil.Process().children()]
ends = [end for each in processes for c in each.net_connections() for end in (c.laddr, c.raddr)]
print(*{end.ip for end in ends if end})
print(*(each.pid for each in processes[1:]), flush=True)
if sys.argv[1] == "killed":
    processes[0].kill()
"""


@pytest.mark.parametrize("ending", ["ended", "killed"])
def test_a_local_cluster_stays_on_loopback_and_goes_with_a_plain_script(tmp_path, ending):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, script, ending]
    done = subprocess.run(command, env=os.environ | IMPORTABLE, text=True, capture_output=True)
    labels, addresses, workers = done.stdout.splitlines()
    assert (labels, addresses) == ("{'a': 0, 'b': 0, 'c': 0}", "127.0.0.1")
    assert ending == "killed" or not done.stderr
    assert len(pids := list(map(int, workers.split()))) == 2

    def gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(gone, pids)))


@pytest.mark.slow
def test_the_command(tmp_path):
    log_of({}).to_parquet(tmp_path / "log.parquet", row_group_size=500)
    words = "-m shoal track log.parquet --save a.shoal --links-out links.csv --shards"
    one, two = (python("", *words.split(), n, cwd=tmp_path) for n in (1, 2))
    assert one.stdout == two.stdout and len(one.stdout.splitlines()) > 90
    assert len(list(tmp_path.glob("a.shoal.parts/*.*"))) == 2
    links = Tracker.load(tmp_path / "a.shoal").links()
    pd.testing.assert_frame_equal(links, pd.read_csv(tmp_path / "links.csv"), rtol=1e-4)
