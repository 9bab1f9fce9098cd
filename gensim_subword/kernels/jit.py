"""The JIT decorators: kernels, which Python calls, and inline functions, which only kernels call.

A kernel releases the GIL, is compiled at its first call with each signature, and is stored by `cache.py`. Allocation
and reference counting are slow to compile, so most kernels take their output and scratch arrays as arguments.
"""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numba.core import config
from numba.core.registry import CPUDispatcher

from gensim_subword._util.garbage_collector import pause_garbage_collector
from gensim_subword.kernels.cache import KernelCache, compute_source_digest, get_cache_directory
from gensim_subword.kernels.inlining import InlineCompiler, InlineDispatcher, KernelCompiler, LowOptimizationCompiler

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},  # Full fastmath would make every NaN test false.
    "no_cfunc_wrapper": True,
}
_NO_ALLOCATION_OPTIONS = _OPTIONS | {"_nrt": False}
_CHILD_TIMEOUT_SECONDS = 30


def view_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. Writability is part of a signature, so a kernel then needs only one for all arrays."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


@contextlib.contextmanager
def _run_in_child_process(module: str) -> Iterator[None]:
    """Run `module` during the block, to fill the cache. If it cannot, this process compiles those kernels later."""
    has_interpreter = sys.executable and not hasattr(sys, "frozen")
    child = None
    if has_interpreter and (os.cpu_count() or 1) > 1 and os.access(get_cache_directory(), os.W_OK):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with contextlib.suppress(OSError):
            child = subprocess.Popen([sys.executable, "-P", "-m", module], env=environment, stderr=subprocess.DEVNULL)
    try:
        yield
        if child:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_CHILD_TIMEOUT_SECONDS)
    finally:
        if child:
            child.kill()
            child.wait()


class _KernelDispatcher(CPUDispatcher):
    background_module: str | None = None

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Present this kernel to calling kernels as an inline function, so machine code is generated only once."""
        self._inline_dispatcher = _create_inline_function(self.py_func, self.targetoptions)
        return self._inline_dispatcher._numba_type_

    def _is_cached(self, arguments: tuple[Any, ...]) -> bool:
        signature = tuple(map(self.typeof_pyval, arguments))
        return isinstance(self._cache, KernelCache) and self._cache.read_payload(signature) is not None

    def _compile_for_args(self, *arguments: Any) -> Callable[..., Any]:
        """Load or compile the machine code. Numba calls this once for each new signature."""
        if config.DISABLE_JIT:
            raise RuntimeError(
                "NUMBA_DISABLE_JIT is set, but the kernels of gensim_subword use SIMD intrinsics that cannot run as "
                "plain Python. Unset the variable, or set NUMBA_DISABLE_JIT=0"
            )
        with pause_garbage_collector(), contextlib.ExitStack() as stack:
            if self.background_module and not self.overloads and not self._is_cached(arguments):
                stack.enter_context(_run_in_child_process(self.background_module))
            return super()._compile_for_args(*arguments)


def _create_kernel[F: Callable[..., Any]](function: F, options: dict[str, Any], compiler: type = KernelCompiler) -> F:
    dispatcher = _KernelDispatcher(function, {}, dict(options), compiler)
    with contextlib.suppress(OSError):  # A kernel without a source file is compiled in every process.
        if not function.__closure__:
            dispatcher._cache = KernelCache(function, compute_source_digest(function.__module__))  # noqa: SLF001
    return cast(F, dispatcher)


def _create_inline_function[F: Callable[..., Any]](function: F, options: dict[str, Any]) -> F:
    with contextlib.suppress(OSError):
        compute_source_digest(function.__module__)  # Record it now, before the imported file can be edited.
    options = options | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(F, InlineDispatcher(function, {}, options, InlineCompiler))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that may allocate and return arrays."""
    return _create_kernel(function, _OPTIONS)


def no_allocation_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that allocates nothing, so that threads share no reference counts."""
    return _create_kernel(function, _NO_ALLOCATION_OPTIONS)


def low_optimization_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a `no_allocation_kernel` quickly, at -O1 and without vectorization. It suits memory-bound loops."""
    return _create_kernel(function, _NO_ALLOCATION_OPTIONS, LowOptimizationCompiler)


def run_while_compiling[F: Callable[..., Any]](module: str) -> Callable[[F], F]:
    """Make a kernel that is slow to compile run `module` in a child process during its first compilation."""

    def decorate(dispatcher: Any) -> Any:
        dispatcher.background_module = module
        return dispatcher

    return decorate


def inline_function[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that is inlined into kernels. It may not allocate or return an array."""
    return _create_inline_function(function, _NO_ALLOCATION_OPTIONS)
