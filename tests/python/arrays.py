"""A real SYCL program: dpnp's kernels on whichever device there is."""

import sys

import dpnp

start = float(sys.argv[1]) if sys.argv[1:] else 0
x = dpnp.arange(start, start + 1000, dtype="float32")
for _ in range(20):
    x = x * 0.5 + 1
print(round(float(x.sum())))
