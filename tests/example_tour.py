"""The Python kernels of the examples, on inputs small enough to simulate. As a script, this runs them."""

import ast
import json
import sys
import types
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import cl_array as xp
import cl_compiler as clc

EXAMPLES = Path(__file__).parents[1] / "examples"


def definitions(name):
    """The functions and constants of an example, without its work or its imports."""
    path = EXAMPLES / name
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    tree = ast.parse(text)
    tree.body = [
        node
        for node in tree.body
        if isinstance(node, ast.FunctionDef) or ast.unparse(node).partition(" = ")[0].isupper()
    ]
    namespace = {"np": np, "xp": xp, "clc": clc, "Path": Path}
    exec(compile(tree, path, "exec"), namespace)
    return types.SimpleNamespace(**namespace)


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def vector_add():
    a, c = xp.asarray(floats(1001)), xp.empty(1001, xp.float32)
    definitions("vector_add.py").vadd(a, a, c, global_size=a.shape)
    assert_array_equal(c.get(), 2 * floats(1001))


def mandelbrot():
    example, counts = definitions("mandelbrot.py"), xp.empty((17, 17), xp.int32)
    axis = np.linspace(-2, 1, 17, dtype=np.float32)
    example.escape_times(axis, axis, counts, global_size=counts.shape)
    assert_array_equal(counts.get(), example.escape_times_in_numpy(axis, axis))


def heat():
    old, new = floats(20, 21), np.zeros((20, 21), np.float32)
    definitions("mpi/heat.py").diffuse(old, new, 0.25, global_size=(18, 19))
    assert_allclose(
        new[1:-1, 1:-1], (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2]) / 4, 1e-5
    )


def poisson():
    matrix = scipy.sparse.diags_array([-1.0, 4, -1], offsets=[-1, 0, 1], shape=(300, 300), format="csr")
    solve = definitions("scientific/poisson.py").conjugate_gradients
    x, _ = solve(matrix.astype(np.float32), xp.asarray(floats(300)), 1e-4)
    assert_allclose(matrix @ x.get(), floats(300), atol=1e-3)


def deconvolution():
    restore, image = definitions("scientific/deconvolution.py").restore, floats(12, 16)
    ours = restore(xp.fft, xp.asarray(image), xp.asarray(image**2), 0.1)
    assert_allclose(ours.get(), restore(scipy.fft, image, image**2, 0.1), atol=1e-4)


def notebooks():
    transpose, a = definitions("notebooks/transpose.ipynb"), floats(32, 32)
    for kernel, expected in ((transpose.copy, a), (transpose.naive, a.T), (transpose.tiled, a.T)):
        kernel(a, b := np.zeros_like(a), global_size=a.shape, local_size=(16, 16))
        assert_array_equal(b, expected)
    definitions("notebooks/mandelbrot.ipynb").mandelbrot(a, -0.65 + 0j, 3.0, 40, global_size=a.shape)
    assert 0.1 < np.isnan(a).mean() < 0.3
    counts = xp.vectorize(definitions("notebooks/julia.ipynb").escape_time)(
        xp.asarray([3j, 0j], xp.complex64), 0j, 9
    )
    assert counts.tolist() == [0, 9]


def ensemble():
    if (source := str(EXAMPLES / "ensemble_ode" / "src")) not in sys.path:
        sys.path.append(source)
    from ensemble_ode import RK4, DormandPrince, Problem, solve

    start, rates = floats(20, 2), floats(20, 1)
    for method in (RK4(0.1), DormandPrince(1e-4, 1e-4)):
        solution = solve(
            Problem(lambda t, u, p: -p["rate"] * u, start, rates.view([("rate", "f4")])[:, 0]),
            [0, 1],
            method,
            "opencl",
        )
        assert_allclose(solution.u.get()[:, -1], start * np.exp(-rates), atol=1e-3)


TOUR = [vector_add, mandelbrot, heat, poisson, deconvolution, notebooks, ensemble]

if __name__ == "__main__":
    for run in TOUR:
        run()
