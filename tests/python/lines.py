"""Allocates and launches from known lines, on the main thread and on another."""

import threading

import dpnp


def größe(count):
    return dpnp.empty(count, dtype="f4")


kept = größe(1 << 20)
thread = threading.Thread(target=lambda: dpnp.sort(dpnp.ones(77, dtype="f4")).sycl_queue.wait())
thread.start()
thread.join()
