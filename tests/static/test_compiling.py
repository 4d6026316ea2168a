import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numba import TypingError

import shoal
from shoal.algorithms import jit, threads

FILES = {
    "record.py": "from typing import NamedTuple\nclass Record(NamedTuple):\n    size: int = 1\n"
    "RECORD = Record()\n",
    "helper.py": "from shoal.algorithms.jit import inline\n@inline\ndef tens():\n    return 10\n",
    "user.py": "from shoal.algorithms.jit import kernel\nfrom shoal.helper import tens\n"
    "from shoal.record import RECORD\n@kernel\ndef total():\n    return tens() + RECORD.size\n",
}
START = "from shoal.user import total; print(total(), len(total.stats.cache_misses))"


def test_a_kernel_is_cached_until_something_that_it_imports_changes(tmp_path):
    def start():
        environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        command = [sys.executable, "-B", "-c", START]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    package = tmp_path / "shoal"
    shutil.copytree(shoal.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in FILES.items():
        (package / name).write_text(text)
    assert start() == ["11", "1"]
    assert start() == ["11", "0"]
    (package / "helper.py").write_text(FILES["helper.py"].replace("10", "20"))
    assert start() == ["21", "1"]
    (package / "record.py").write_text(FILES["record.py"].replace("1", "2"))
    assert start() == ["22", "1"]


def code_of(function, allocates, *arguments):
    compiled = jit._njit(function, _nrt=allocates)
    compiled(*arguments)
    return compiled.inspect_llvm(compiled.signatures[0])


def test_numba_still_obeys_its_private_option():
    def fresh(size):
        return np.zeros(size).sum()

    assert "NRT_MemInfo_alloc" in code_of(fresh, True, 3)
    with pytest.raises(TypingError):
        code_of(fresh, False, 3)


def test_the_two_instructions_reach_the_code():
    def choose(rows, at):
        jit.prefetch(rows, at)
        return jit.pick(rows[0, 0] > 0, rows[0, 1], rows[at, 1])

    code = code_of(choose, False, np.ones((3, 2)), np.uint32(2))
    assert "call void @llvm.prefetch" in code and "!unpredictable" in code


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_threads_keep_to_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "5")
    assert threads.thread_count() == 5
    monkeypatch.delenv("NUMBA_NUM_THREADS")
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from shoal.algorithms.threads import thread_count; print(thread_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"1"
