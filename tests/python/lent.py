"""Reads two arrays that oneMKL has filled, and one that nothing has."""

import dpnp

float((dpnp.empty(1000, dtype="f4") + 1).sum())
ones = dpnp.ones((20, 20), dtype="f4")
print(float((dpnp.matmul(ones, ones) + 1).sum()))
print(float((dpnp.exp(ones) + dpnp.fft.fft(ones).real).sum()) > 0)
dpnp.matmul(dpnp.stack([ones, ones]), ones)
