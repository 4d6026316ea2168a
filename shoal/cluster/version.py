"""What must be the same on every worker."""

import zlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def describe() -> str:
    """shoal's source, by a checksum, and the libraries that its arithmetic rests on."""
    checksum = 0
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scipy"))
    return f"shoal {checksum:08x} with {libraries}"
