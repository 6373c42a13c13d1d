"""Annotates itself with PyPI's `nvtx` and `ittapi`, and knows nothing of urscope."""

import threading

import ittapi
import nvtx

with nvtx.annotate("epoch"), nvtx.annotate("étape", domain="model"), ittapi.task("load", domain="data"):
    nvtx.mark("loaded")

started = nvtx.start_range("prefetch")
thread = threading.Thread(target=nvtx.end_range, args=(started,))
thread.start()
thread.join()

first, second = ittapi.overlapped_task("first"), ittapi.overlapped_task("second")
first.begin()
second.begin()
first.end()
second.end()

with ittapi.task("stealing", domain="tbb.algorithm"):
    pass
