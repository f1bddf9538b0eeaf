"""Solve Poisson's equation on a square by conjugate gradients, with a sparse product as a kernel."""

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import cl_array as xp
import cl_compiler as clc


@clc.kernel
def multiply(starts, columns, values, x, y):
    """y = A x, for A in compressed sparse rows."""
    row = clc.global_id(0)
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    y[row] = total


def conjugate_gradients(matrix, b, tolerance):
    """The solution, and the iterations that it took."""
    csr = [xp.asarray(part) for part in (matrix.indptr, matrix.indices, matrix.data)]
    x, residual, direction, image = xp.zeros_like(b), b.copy(), b.copy(), xp.empty_like(b)
    goal = tolerance * xp.linalg.norm(b)
    square = residual @ residual
    for iteration in range(1, len(b)):
        multiply(*csr, direction, image, global_size=len(b))
        step = square / (direction @ image)
        x += step * direction
        residual -= step * image
        previous, square = square, residual @ residual
        direction = residual + square / previous * direction
        # The scalars stay on the device. Only this test waits for it, so it is made now and then.
        if iteration % 10 == 0 and xp.linalg.norm(residual) < goal:
            return x, iteration
    raise ArithmeticError("conjugate gradients did not converge")


def main() -> None:
    side = 100
    second_difference = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = scipy.sparse.kronsum(second_difference, second_difference, format="csr")
    charge = np.zeros((side, side))
    charge[20:30, 20:30], charge[60:80, 50:55] = 1, -1

    b = xp.asarray(charge.ravel(), xp.float32)
    potential, iterations = conjugate_gradients(matrix.astype(np.float32), b, 1e-6)

    expected = scipy.sparse.linalg.spsolve(matrix, charge.ravel())
    np.testing.assert_allclose(potential.get(), expected, atol=1e-4 * abs(expected).max())
    print(f"{side} x {side} unknowns in {iterations} iterations: agrees with SciPy's direct solver.")


if __name__ == "__main__":
    main()
