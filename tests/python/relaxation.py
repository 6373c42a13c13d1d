"""A solver whose temporaries are freed by other threads, and whose addresses are reused at once."""

import dpnp

line = dpnp.linspace(0, 1, 2048) ** 2
for _ in range(300):
    smoothed = 0.5 * (line[:-2] + line[2:])
    residual = float(dpnp.abs(smoothed - line[1:-1]).max())
    line[1:-1] = smoothed
assert residual < 1e-3
