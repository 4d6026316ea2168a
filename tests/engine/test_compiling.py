import os
import shutil
import subprocess
import sys

import shoal

RENUMBER = """
import sys, numpy as np
from shoal.algorithms.graph import _renumber, renumber
count = renumber(np.array([2, 0, 2], np.int32))
print(count, len(_renumber.stats.cache_misses), "numba.np.linalg" in sys.modules)
"""


def test_a_cached_kernel_loads_without_the_compiler_until_compiling_changes(tmp_path):
    def start():
        environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        command = [sys.executable, "-c", RENUMBER]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    package = tmp_path / "shoal"
    shutil.copytree(shoal.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    assert start() == ["2", "1", "True"]
    assert start() == ["2", "0", "False"]
    with (package / "algorithms" / "jit.py").open("a") as source:
        source.write("# other flags\n")
    assert start() == ["2", "1", "True"]
