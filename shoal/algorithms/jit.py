"""How kernels are compiled and cached, and two instructions that numba lacks.

One option is not public: `_nrt=False`, which turns off the atomic reference counting of arrays.
pyproject.toml therefore caps numba's version, and a test checks that the option still acts.
"""

import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, is_jitted

# Division by zero is not checked, and wrappers that nothing calls are not compiled.
_njit: Any = partial(numba.jit, nopython=True, error_model="numpy", no_cfunc_wrapper=True)


def kernel(
    function: Callable[..., Any] | None = None, allocates: bool = False, brief: bool = False
) -> Any:
    """Compile a function: cached on disk, and free of the GIL so that heartbeats go on.

    Only one that `allocates` may make or return arrays. The others compile, load and call faster.
    A `brief` one keeps the GIL, since to get it back from another thread would take longer.
    """
    if function is None:
        return partial(kernel, allocates=allocates, brief=brief)
    # numba's cache watches only the function's own file, but is named after the function.
    function.__qualname__ += f"_{_imports_digest(function.__module__):08x}"
    try:
        return _njit(function, nogil=not brief, _nrt=allocates, cache=True)
    except RuntimeError:  # Nowhere to write: every start compiles.
        return _njit(function, nogil=not brief, _nrt=allocates)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small helper that only kernels call, into its callers.

    It cannot allocate: in return, passing it an array costs no atomic reference counting.
    """
    return _njit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False)


@cache
def _imports_digest(module: str) -> int:
    """A checksum of the kernels and constants that a module has imported, of theirs, and of the
    way that they are compiled."""
    digest = zlib.crc32(_source(__name__))
    for name, value in vars(sys.modules[module]).items():
        if _is_constant(value):
            digest = zlib.crc32(f"{name}={value}".encode(), digest)
        # A package holds those of its modules that happen to be loaded: they do not count.
        elif (home := _home(value)).startswith("shoal.") and home not in (
            module,
            f"{module}.{name}",
        ):
            digest = zlib.crc32(_source(home), digest ^ _imports_digest(home))
    return digest


def _is_constant(value: object) -> bool:
    """Whether this is a number or a record of numbers, which numba writes into the code."""
    return all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, Real)


def _home(value: Any) -> str:
    """The module behind an imported kernel, named tuple's class or module, or else ""."""
    if is_jitted(value) or (isinstance(value, type) and issubclass(value, tuple)):
        return str(value.__module__)
    return value.__name__ if isinstance(value, ModuleType) else ""


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


@intrinsic
def _prefetch(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, word = ir.PointerType(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        read, every_cache, data = word(0), word(3), word(1)
        builder.call(call, [builder.inttoptr(arguments[0], pointer), read, every_cache, data])

    return types.void(types.intp), generate


@inline
def prefetch(array: np.ndarray, index: int) -> None:
    """In a kernel, start loading `array[index]` (a row, if the array has several dimensions)."""
    _prefetch(np.intp(array.ctypes.data) + np.intp(index) * array.strides[0])  # type: ignore


@intrinsic
def _pick(context: Any, condition: Any, first: Any, second: Any) -> Any:
    """In a kernel, `first if condition else second`, which LLVM may not turn into a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return first(types.boolean, first, first), generate


pick: Any = _pick  # Callers do not pass the typing context.
