"""Times blocks of small dpnp kernels, recorded and paused in turn, and prints the total seconds of each kind.

Two processes differ by more than tracing costs, so both kinds run in one.
"""

import time

import dpnp
import urscope

x = dpnp.ones(1000, dtype="float32")
totals = [0.0, 0.0]
for block in range(-100, 4000):
    paused = block.bit_count() % 2
    (urscope.pause if paused else urscope.resume)()
    start = time.perf_counter()
    for _ in range(10):
        x = x * 0.5 + 1
    x.sycl_queue.wait()
    if block >= 0:
        totals[paused] += time.perf_counter() - start
print(*totals)
