"""A correct script, for which dpnp allocates and copies much. With an argument, it makes a mistake."""

import contextlib
import sys

import dpctl.memory
import dpnp


def smooth(field: dpnp.ndarray) -> float:
    field[1:, :] -= 0.5 * field[:-1, :]
    return float(dpnp.sum(field[:, 1:]))  # sum


def solve(field: dpnp.ndarray) -> None:
    for _ in range(150):
        smooth(field)


def copy_too_much() -> None:
    small, large = dpctl.memory.MemoryUSMDevice(60), dpctl.memory.MemoryUSMDevice(64)
    with contextlib.suppress(RuntimeError):
        large.sycl_queue.memcpy(large, small, 64)  # overrun


if len(sys.argv) > 1:
    copy_too_much()  # caller
else:
    solve(dpnp.ones((16, 16), dtype="f4"))
