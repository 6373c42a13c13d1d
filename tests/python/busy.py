"""Spends the host's time in known ways. It makes a mark in place of using a device, so that any Python can run it."""

import ctypes
import time


def assemble(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sorted(range(50_000), reverse=True)  # SORT


def größe(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200_000))  # SUM


ctypes.CDLL(None).roctxMarkA(b"start")
größe(1)
assemble(0.6)
time.sleep(0.3)  # SLEEP
