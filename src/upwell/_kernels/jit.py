"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

from upwell import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counts a kernel cannot allocate, but its threads never queue on an atomic counter.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no writable folder, so each process compiles for itself
        return cast(Function, njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def macro(function: Function) -> Function:
    """Paste a function into its callers, which lets it return a view of an array."""
    return cast(Function, njit(inline="always")(function))


class _CompileNotice(event.Listener):
    """Explains the pause when the cache lacks one of our kernels."""

    given = False

    def on_start(self, event: Any) -> None:
        if not self.given and event.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.given = True
            progress.note("Compiling kernels for this CPU. It takes a few seconds, and later runs skip it.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
