"""Reads an array through NumPy while a kernel writes it. With an argument, it waits first."""

import sys

import dpnp
import numpy

cells = dpnp.zeros(1 << 22, dtype="f4", usm_type="shared")
view = numpy.frombuffer(cells.get_array().usm_data, dtype="f4")
for _ in range(3):
    cells.sycl_queue.wait()
    cells += 1
    if len(sys.argv) > 1:
        cells.sycl_queue.wait()
    print(view[5] > -1)  # line of read
