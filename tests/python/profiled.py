"""Profiles dpnp's kernels three times with torch.profiler, with work in between. Its argument is the plugin."""

import json
import sys
import time

import dpnp
import torch
from torch.profiler import profile, record_function

torch.ops.load_library(sys.argv[1])
x = dpnp.ones(1000, dtype="float32")


def work(times):
    for _ in range(times):
        dpnp.sin(x, out=x)
    x.sycl_queue.wait()


for session in (1, 2, 3):
    work(7)
    with profile() as profiler:
        with record_function("sines"):
            # A small error between clocks must not move an event out of this.
            time.sleep(0.02)
            work(session)
            time.sleep(0.02)
        with record_function("torch"):
            torch.ones(10).sum()
    profiler.export_chrome_trace(f"session-{session}.json")
    print(json.dumps({event.name: len(event.kernels) for event in profiler.events() if event.kernels}))
