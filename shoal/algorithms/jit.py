"""How kernels are compiled and cached, and two instructions that numba lacks."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.extending import intrinsic

# Division by zero is not checked, and wrappers that nothing calls are not compiled.
_njit: Any = partial(numba.jit, nopython=True, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: Callable[..., Any] | None = None, allocates: bool = False) -> Any:
    """Compile a function: cached on disk, and free of the GIL so that heartbeats go on.

    Only one that `allocates` may make or return arrays. The others compile, load and call faster.
    """
    if function is None:
        return partial(kernel, allocates=allocates)
    # numba's cache watches only the function's own file, but is named after the function.
    function.__qualname__ += f"_{_imports_digest(function.__module__):08x}"
    compiled = _njit(nogil=True, _nrt=allocates)(function)
    with suppress(RuntimeError):  # Nowhere to write: every start compiles.
        compiled._cache = _Cache(function, allocates)
    return compiled


class _Cache(FunctionCache):
    """numba's cache, which would import the whole compiler (0.2 s) before it loads a kernel."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        super().__init__(function)
        self._allocates = allocates

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if self._allocates:
            rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small helper that only kernels call, into its callers.

    It cannot allocate: in return, passing it an array costs no atomic reference counting.
    """
    return _njit(forceinline=True, no_cpython_wrapper=True, _nrt=False)(function)


@cache
def _imports_digest(module: str) -> int:
    """A checksum of the kernels and constants that a module has imported, of theirs, and of the
    way that they are compiled."""
    digest = zlib.crc32(_source(__name__))
    for name, value in vars(sys.modules[module]).items():
        if isinstance(value, Real):
            digest = zlib.crc32(f"{name}={value}".encode(), digest)
        elif isinstance(value, Dispatcher) and (home := value.py_func.__module__) != module:
            digest = zlib.crc32(_source(home), digest ^ _imports_digest(home))
    return digest


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


@intrinsic
def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """In a kernel, start loading `array[index]` (a row, if the array has several dimensions)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(signature.args[0])(context, builder, arguments[0])
        row = context.cast(builder, arguments[1], signature.args[1], types.intp)
        offset = builder.mul(row, builder.extract_value(view.strides, 0))
        address = cgutils.pointer_add(builder, view.data, offset, cgutils.voidptr_t)
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        call = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(call, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(array, index), generate


@intrinsic
def _pick(context: Any, condition: Any, first: Any, second: Any) -> Any:
    """In a kernel, `first if condition else second`, which LLVM may not turn into a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return first(types.boolean, first, first), generate


# Callers do not pass the typing context.
prefetch: Any = _prefetch
pick: Any = _pick
