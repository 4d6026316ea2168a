import io
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from threading import Barrier, Thread

import fsspec
import numpy as np
import pytest
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

import shoal
from scripts.rig import simulated
from shoal.errors import ShoalError
from shoal.state import checkpoint
from shoal.state.store import Fenced, Store
from shoal.stream import saved
from shoal.stream.durations import SECOND
from shoal.stream.loop import Loop, Rules
from shoal.stream.watermark import Disorder
from tests.stream.fakes import Listed, batch

ROW = np.dtype([("flag", "i1"), ("counts", "f4", (2,)), ("key", "i8")], align=True)


def test_a_tree_comes_back_as_it_was(tmp_path):
    arrays = [
        np.arange(12.0).reshape(3, 4).T,
        np.empty((0, 2), "i4"),
        np.array(True),
        np.ones(3, ROW),
    ]
    plain = {"text": "é\n", "big": 2**70, "none": None, "inf": float("inf"), "list": [1, [2.5]]}
    checkpoint.save(tmp_path / "file", {"arrays": arrays, "plain": plain, "scalar": np.int32(7)})
    tree = checkpoint.load(tmp_path / "file")
    assert tree["plain"] == plain and tree["scalar"] == 7
    for loaded, array in zip(tree["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(loaded, array, strict=True)
        assert loaded.flags.writeable and loaded.flags.owndata
    assert tree["arrays"][3].dtype.isalignedstruct


def test_every_flipped_byte_and_every_cut_is_noticed():
    checkpoint.write(file := io.BytesIO(), {"a": np.arange(5), "b": [1, "two"]}, None, "")
    whole = file.getvalue()
    damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0"]
    damaged += [whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :] for at, byte in enumerate(whole)]
    for data in damaged:
        with pytest.raises(checkpoint.DamagedCheckpoint):
            checkpoint.read(io.BytesIO(data), "memory", None)


def test_a_later_format_is_refused_and_not_taken_for_damage(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, Store(str(tmp_path), {}) as store:
        store.save({})
        patch.setattr(checkpoint, "FORMAT", checkpoint.FORMAT + 1)
        store.save({})
    with pytest.raises(ShoalError, match=f"has format {checkpoint.FORMAT + 1}.*upgrade"):
        Store(str(tmp_path), {}).load()


def test_a_failed_save_leaves_the_old_file_and_nothing_is_pickled(tmp_path):
    checkpoint.save(tmp_path / "file", {"a": 1})
    with pytest.raises(TypeError):
        checkpoint.save(tmp_path / "file", {"a": np.array([{}], object)})
    assert checkpoint.load(tmp_path / "file") == {"a": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.fixture(params=["disk", "memory"])
def url(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else f"memory://{tmp_path.name}"


def test_the_store_keeps_two_and_never_starts_afresh_in_silence(url):
    files, root = fsspec.url_to_fs(url)
    with Store(url, {}) as store:
        assert store.load() is None
        for number in range(5):
            store.save({"number": np.array([number])})
    older, newer = sorted(files.glob(f"{root}/checkpoint-*"))
    files.pipe_file(newer, b"")
    with Store(url, {}) as store:
        assert store.load()["number"] == 3 and store.tally.fallbacks == 1
    files.pipe_file(older, b"junk")
    with Store(url, {}) as store, pytest.raises(ShoalError, match="every checkpoint .* is damaged"):
        store.load()


def test_a_new_owner_fences_the_old(url):
    with Store(url, {}, partition=3) as old:
        old.save({"by": "old"})
        with Store(url, {}, partition=3) as new:
            assert new.load()["by"] == "old"
            with pytest.raises(Fenced):
                old.save({"by": "zombie"})
            new.save({"by": "new"})
    assert Store(url, {}, partition=3).load()["by"] == "new"
    with pytest.raises(ShoalError, match="source.by_key = True, not False"), Store(url, {}):
        pass


def test_a_resumed_tracker_goes_on_as_if_never_stopped(tmp_path):
    stream = list(islice(simulated(nodes=60, k=3, drift=0.02, churn=0.02), 30))
    steady, resumed = shoal.Tracker(forget_after=5), shoal.Tracker(forget_after=5)
    for edges in stream:
        assert steady.update(edges).parameters == resumed.update(edges).parameters
        assert steady.partition().to_dict() == resumed.partition().to_dict()
        resumed.save(tmp_path / "tracker")
        resumed = shoal.Tracker.load(tmp_path / "tracker")


def test_workers_that_claim_a_store_at_once_get_numbers_of_their_own(tmp_path, monkeypatch):
    together, listing = Barrier(8), Store._last_owner
    monkeypatch.setattr(Store, "_last_owner", lambda self: (listing(self), together.wait())[0])
    monkeypatch.setattr(Store, "_remove_before", lambda *arguments: None)
    with ThreadPoolExecutor(8) as pool:
        for _ in range(40):
            stores = [Store(str(tmp_path), {}, partition=0) for _ in range(8)]
            list(pool.map(Store.__enter__, stores))
    assert len(list(tmp_path.glob("partition-0/owner-*"))) == 8 * 40


def test_s3_with_rights_to_a_prefix_alone():
    application, requests = create_backend_app("s3"), []

    def recording(environment, respond):
        requests.append([environment[n] for n in ("REQUEST_METHOD", "PATH_INFO", "QUERY_STRING")])
        return application(environment, respond)

    server = make_server("127.0.0.1", 0, recording, threaded=True)
    Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    options = {"key": "test", "secret": "test", "endpoint_url": f"http://127.0.0.1:{server.port}"}
    options["client_kwargs"] = {"region_name": "eu-west-1"}
    try:
        fsspec.filesystem("s3", **options).mkdir("bucket")
        requests.clear()
        for number in range(3):
            with Store("s3://bucket/ours", {}, options=options) as store:
                assert (store.load() or {"number": -1})["number"] == number - 1
                store.save({"number": number})
        for method, path, query in requests:
            listing = method == "GET" and "prefix=ours" in query
            assert (listing or path.startswith("/bucket/ours")) and "upload" not in query
        with (
            pytest.raises(ShoalError, match="bucket"),
            Store("s3://typo/ours", {}, options=options),
        ):
            pass
        assert ["PUT", "/typo", ""] not in requests
    finally:
        server.shutdown()


def test_the_file_commands_import_nothing_that_windows_lacks():
    lacking = "fcntl", "grp", "pty", "pwd", "resource", "termios"
    root = Path(shoal.__file__).parent
    imports = re.compile(rf"^\s*(import|from) ({'|'.join(lacking)})\b", re.MULTILINE)
    assert [path for path in root.rglob("*.py") if imports.search(path.read_text())] == []
    code = "import sys; sys.modules['fcntl'] = None; import shoal.cli.track, shoal.cli.report"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_every_field_of_a_loops_checkpoint_is_required_and_no_other_is_allowed(tmp_path):
    rules = Rules(SECOND, shoal.Tracker, disorder=Disorder.live(SECOND))
    source = Listed([[batch([*range(20), 10**6])]])
    with Loop(source, [], rules, Store(str(tmp_path), {})) as loop:
        loop.step()
    tree = saved.current(checkpoint.load(max(tmp_path.glob("checkpoint-*"))))

    def parts(value):
        if isinstance(value, dict):
            yield value
            value = [value[name] for name in value.keys() - {"tracker", "identity"}]
        for each in value if isinstance(value, list) else ():
            yield from parts(each)

    fields = [(part, name) for part in parts(tree) for name in part]
    assert {"owes", "lateness", "weight", "late"} <= {name for _, name in fields}
    for part, name in fields:
        value = part.pop(name)
        with pytest.raises(ShoalError, match=f"missing required field `{name}`"):
            saved.current(tree)
        part[name] = part["renamed"] = value
        with pytest.raises(ShoalError, match="unknown field `renamed`"):
            saved.current(tree)
        del part["renamed"]
