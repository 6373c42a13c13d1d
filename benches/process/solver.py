"""Solves Poisson's equation on a square by conjugate gradients, with dpnp. The argument is the length of a side."""

import sys

import dpnp


def laplacian(field: dpnp.ndarray) -> dpnp.ndarray:
    result = dpnp.zeros_like(field)
    result[1:-1, 1:-1] = 4 * field[1:-1, 1:-1] - field[:-2, 1:-1] - field[2:, 1:-1] - field[1:-1, :-2] - field[1:-1, 2:]
    return result


side = int(sys.argv[1])
solution, residual = dpnp.zeros((side, side)), dpnp.zeros((side, side))
residual[1:-1, 1:-1] = 1
direction, error = residual.copy(), float(dpnp.sum(residual * residual))
for _ in range(150):
    image = laplacian(direction)
    step = error / float(dpnp.sum(direction * image))
    solution += step * direction
    residual -= step * image
    error, before = float(dpnp.sum(residual * residual)), error
    direction = residual + error / before * direction
print(error)
