import io
from itertools import islice

import numpy as np
import pytest

import shoal
from scripts.rig import simulated
from shoal.errors import ShoalError
from shoal.state import checkpoint
from shoal.state.store import Fenced, Store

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
    checkpoint.write(file := io.BytesIO(), {"a": np.arange(5), "b": [1, "two"]})
    whole = file.getvalue()
    damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0"]
    damaged += [whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :] for at, byte in enumerate(whole)]
    for data in damaged:
        with pytest.raises(checkpoint.DamagedCheckpoint):
            checkpoint.read(io.BytesIO(data), "memory")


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
    import fsspec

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
