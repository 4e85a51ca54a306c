"""Compiles the loops that arrays cannot express."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.registry import cpu_target


def compiled[Loop: Callable[..., Any]](loop: Loop, fastmath: bool = False) -> Loop:
    """Releases the GIL. The machine code is kept beside the source or, failing that, in the user's cache folder."""
    try:
        return cast(Loop, numba.njit(loop, cache=True, nogil=True, fastmath=fastmath))
    except RuntimeError:  # neither is writable, as in a hardened service: each process compiles for itself
        return cast(Loop, numba.njit(loop, nogil=True, fastmath=fastmath))


def compiled_loosely[Loop: Callable[..., Any]](loop: Loop) -> Loop:
    """The same, but free to reorder sums so that they vectorise. Not for values that may be infinite or NaN."""
    return compiled(loop, fastmath=True)


def load_runtime() -> None:
    """Does now what the first compiled call would wait for."""
    cpu_target.target_context.refresh()
