"""A real SYCL program: dpnp's kernels on whichever device there is."""

import sys

import dpnp

x = dpnp.arange(1000, dtype="float32")
for _ in range(20):
    x = x * float((sys.argv[1:] or [0.5])[0]) + 1
print(round(float(x.sum())))
