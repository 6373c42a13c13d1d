"""The C API of include/urscope.h."""

from __future__ import annotations

import contextlib
import ctypes
from ctypes import CFUNCTYPE, c_char_p, c_int, c_uint32

_VERSION = 1


class _Api(ctypes.Structure):
    """The start of `urscope_api`."""

    _fields_ = (
        ("version", c_uint32),
        ("set_paused", CFUNCTYPE(c_int, c_int)),
        ("range_push", CFUNCTYPE(None, c_char_p)),
        ("range_pop", CFUNCTYPE(None)),
        ("mark", CFUNCTYPE(None, c_char_p)),
    )


def _find() -> _Api | None:
    get_api = getattr(ctypes.CDLL(None), "urscope_get_api", None)
    if get_api is None:
        return None
    get_api.restype = ctypes.POINTER(_Api)
    table = get_api(_VERSION)
    return table.contents if table else None


_api = _find()


def _encoded(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f'the name must be a string, as in urscope.range("step"), not {type(name).__name__}')
    return name.encode(errors="replace")


def is_tracing() -> bool:
    """Whether this process runs under urscope, paused or not."""
    return _api is not None


def pause() -> None:
    """Stop recording, on every thread."""
    if _api:
        _api.set_paused(1)


def resume() -> None:
    """Go on recording."""
    if _api:
        _api.set_paused(0)


def mark(name: str) -> None:
    """Name this instant."""
    encoded = _encoded(name)
    if _api:
        _api.mark(encoded)


class range(contextlib.ContextDecorator):
    """Names a stretch of this thread's time, as `with urscope.range("step"):` or as `@urscope.range("step")`."""

    def __init__(self, name: str) -> None:
        self._name = _encoded(name)

    def __enter__(self) -> None:
        if _api:
            _api.range_push(self._name)

    def __exit__(self, *exception: object) -> None:
        if _api:
            _api.range_pop()
