"""Uses the Python package. With a recording as its argument, it reads that and prints what it holds."""

import json
import sys

import urscope

if sys.argv[1:]:
    calls, device, ranges = (urscope.read(sys.argv[1], table) for table in ("calls", "device", "ranges"))
    launches = urscope.read(sys.argv[1], "calls", "--only", "urEnqueueKernel*")
    kernels = device[device["type"] == "kernel"].merge(calls, left_on="call", right_on="id")
    counts = [len(calls), len(launches), kernels["range_x"].value_counts().to_dict(), ranges["name"].tolist()]
    print(json.dumps(counts))
    try:
        urscope.read("missing.rec")
    except ValueError as error:
        print(json.dumps(str(error)))
    sys.exit()

import dpnp


@urscope.range("étape")
def step(x):
    dpnp.sin(x, out=x)
    x.sycl_queue.wait()


urscope.pause()
x = dpnp.ones(1000, dtype="float32")
step(x)
urscope.resume()
try:
    with urscope.range("epoch"):
        step(x)
        step(x)
        raise KeyError
except KeyError:
    urscope.mark("end")
print(urscope.is_tracing())
