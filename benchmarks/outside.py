"""Other people's NumPy programs, for `jit.py --programs benchmarks/outside.py`.

Set OUTSIDE_PROGRAMS to a folder with clones of the repositories that docs/performance.md names. This file has
only their inputs. A script's main loop becomes a function, without its plotting and printing.
"""

import ast
import importlib.util
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from whole_programs.program import SIZES, Program, define, with_precision

ROOT = Path(os.environ["OUTSIDE_PROGRAMS"])
MODULES = tempfile.TemporaryDirectory()
PROGRAMS, PORTS = [], {}


def load(path):
    name = f"outside_{path.stem}"
    specification = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def add(name, function, inputs, *sizes, **fields):
    made = define(function, inputs, *sizes, **fields)
    PROGRAMS.append(Program(name, function, made.make, **fields))


# numpy-benchmarks: "small" is each program's own setup. For the others, one piece of its text is replaced.
SETUPS = {
    "arc_distance": ("10000", 100, 2_000_000),
    "check_mask": ("1000", 20, 30_000),
    "cma_pt": ("3 * 10**3", 100, 30_000),
    "create_grid": ("800", 10, 4000),
    "cronbach": ("600", 10, 5000),
    "diffusion": ("2**7", 8, 512),
    "euclidean_distance_square": ("10000", 10, 100_000),
    "evolve": ("512", 10, 3000),
    "grayscott": ("40", 2, 400),
    "grouping": ("500000", 100, 20_000_000),
    "harris": ("512", 10, 2500),
    "hasting": ("seed(0)", "seed(0)", "seed(0)"),
    "l1norm": ("80", 5, 300),
    "l2norm": ("1000", 10, 5000),
    "laplacien": ("500", 10, 2000),
    "local_maxima": ("3,2) ; x = np.arange(120", "1,1) ; x = np.arange(20", "6,8) ; x = np.arange(960"),
    "log_likelihood": ("100000", 100, 10_000_000),
    "lstsqr": ("500000", 100, 15_000_000),
    "make_decision": ("2**12", 64, 2**15),
    "mandelbrot": ("N=100", "N=10", "N=2000"),
    "multiple_sum": ("100", 5, 300),
    "normalize_complex_arr": ("10000", 100, 5_000_000),
    "pairwise": ("20000).reshape(200", "1000).reshape(10", "60000).reshape(600"),
    "periodic_dist": ("20", 1, 200),
    "repeating": ("10000", 100, 1_000_000),
    "reverse_cumsum": ("1000000", 100, 30_000_000),
    "rosen": ("1000000", 100, 15_000_000),
    "slowparts": ("10", 3, 80),
    "specialconvolve": ("100*10000, dtype=np.uint32).reshape(1000", "5000, dtype=np.uint32).reshape(5",
                        "25_000_000, dtype=np.uint32).reshape(25_000"),
    "vibr_energy": ("100000", 100, 10_000_000),
    "wave": ("4000", 100, 40_000),
    "wdist": ("70", 5, 200),
}  # fmt: skip


def add_benchmark(name, piece, tiny, large):
    path = ROOT / "numpy-benchmarks/numpy_benchmarks/benchmarks" / f"{name}.py"
    setup, run = (re.search(rf"^#{key}: (.*)", path.read_text("utf-8"), re.M)[1] for key in ("setup", "run"))
    pieces = dict(zip(SIZES, (tiny, piece, large), strict=True))

    def make(size, dtype=np.float64):
        scope = {name: lambda *arguments: arguments}
        exec(f"{setup}\narguments = {run}".replace(piece, str(pieces[size])), scope)
        return tuple(with_precision(each, dtype) for each in scope["arguments"])

    PROGRAMS.append(Program(f"ssp_{name}", getattr(load(path), name), make))


for name, setup in SETUPS.items():
    add_benchmark(name, *setup)


# pyhpc-benchmarks, whose authors wrote the versions for Numba and JAX.
HPC = {
    "eos": ("equation_of_state", "gsw_dHdT"),
    "isoneutral": ("isoneutral_mixing", "isoneutral_diffusion_pre"),
    "tke": ("turbulent_kinetic_energy", "integrate_tke"),
}


def add_hpc(short, folder, function):
    folder = ROOT / "pyhpc-benchmarks/benchmarks" / folder
    generate = load(folder / "__init__.py").generate_inputs
    numpy_version = getattr(load(folder / f"{short}_numpy.py"), function)
    sizes = 2**10, 2**14, 2**20
    add(f"pyhpc_{short}", numpy_version, lambda _, n: generate(n), *sizes, tolerance=1e-7)

    def for_numba():
        module = load(folder / f"{short}_numba.py")
        return module.run if short == "eos" else getattr(module, function)

    PORTS["numba", f"pyhpc_{short}"] = for_numba


for short, place in HPC.items():
    add_hpc(short, *place)


def port(library, name):
    return PORTS[library, name]() if (library, name) in PORTS else None


# Scripts and notebooks. What their code takes from globals that change, it gets from its arguments.
AS_ARGUMENTS = {
    "b = numpy.zeros((ny, nx))": "b = numpy.zeros(u.shape)",
    "pressure_poisson_periodic(p, dx, dy)": "pressure_poisson_periodic(p, dx, dy, b)",
    "udiff > 0.001": "udiff > tolerance",
}


def shows(statement):
    return re.search(r"\b(plt|pyplot|print)\b", ast.unparse(statement))


def from_script(name, text, parameters=None, result=None, loop=0):
    """A module with the text's functions and, if there are `parameters`, its main loop as `name`."""
    statements = ast.parse(re.sub(r"^%.*", "", text, flags=re.M)).body
    functions = [each for each in statements if isinstance(each, ast.FunctionDef)]
    lines = [
        "import numpy\nimport numpy as np\nnit = 50",
        *(ast.unparse(f) for f in functions if not shows(f)),
    ]
    if parameters:
        body = next((each.body for each in functions if each.name == "main"), statements)
        chosen = [each for each in body if isinstance(each, ast.For | ast.While)][loop]
        chosen.body = [each for each in chosen.body if not shows(each)]
        wrapper = ast.parse(f"def {name}({parameters}):\n return {result}").body[0]
        wrapper.body.insert(0, chosen)
        lines.append(ast.unparse(wrapper))
    source = "\n\n".join(lines)
    for piece, replacement in AS_ARGUMENTS.items():
        source = source.replace(piece, replacement)
    (path := Path(MODULES.name, f"{name}.py")).write_text(source, "utf-8")
    return load(path)


def lesson(name):
    cells = json.loads((ROOT / f"CFDPython/lessons/{name}.ipynb").read_text("utf-8"))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def add_loop(name, text, parameters, result, inputs, *sizes, loop=-1):
    add(name, getattr(from_script(name, text, parameters, result, loop), name), inputs, *sizes)


def hat(n):
    field = np.ones((n, n))
    field[n // 4 : n // 2, n // 4 : n // 2] = 2
    return field


def convection(_, n, steps):
    return hat(n), steps, 1, 0.4 / n, 2 / n, 2 / n


def flow(n):
    return np.zeros((n, n)), np.zeros((n, n)), np.ones((n, n))


def poisson(_, n, steps):
    return np.zeros((n, n)), 100 * (hat(n) - 1), steps, n, n, 2 / n, 1 / n


def laplace(_, n, digits):
    y, p = np.linspace(0, 1, n), np.zeros((n, n))
    p[:, -1] = y
    return p, y, 2 / n, 2 / n, 10.0**-digits


def cavity(_, n, steps):
    u, v, p = flow(n)
    return steps, u, v, 1 / n**2, 2 / n, 2 / n, p, 1, 0.1


def channel(_, n, steps):
    return *flow(n), 1.0, 1 / (steps + 0.5), 0, 1, 0.1, 1, 1 / n**2, 2 / n, 2 / n


GRID = "u, nt, c, dt, dx, dy"
add_loop(
    "cfd_burgers_1d",
    lesson("05_Step_4"),
    "u, nt, nx, dt, dx, nu",
    "u",
    lambda _, n, steps: (4 + np.sin(np.linspace(0, 6.28, n)), steps, n, 10 / n**2, 6.28 / n, 0.07),
    (11, 3),
    (101, 100),
    (1001, 400),
)
add_loop(
    "cfd_convection_loops", lesson("07_Step_5"), GRID, "u", convection, (8, 2), (31, 4), (81, 25), loop=0
)
add_loop("cfd_convection", lesson("07_Step_5"), GRID, "u", convection, (8, 2), (81, 100), (700, 100))
add_loop(
    "cfd_nonlinear",
    lesson("08_Step_6"),
    f"v, {GRID}",
    "u, v",
    lambda _, n, steps: (hat(n), *convection(_, n, steps)),
    (8, 2),
    (101, 80),
    (500, 80),
)
add_loop(
    "cfd_burgers_2d",
    lesson("10_Step_8"),
    "u, v, nt, nu, dt, dx, dy",
    "u, v",
    lambda _, n, steps: (hat(n), hat(n), steps, 0.01, 0.36 / n**2, 2 / n, 2 / n),
    (8, 2),
    (41, 120),
    (400, 80),
)
add("cfd_laplace", from_script("step_9", lesson("12_Step_9")).laplace2d, laplace, (8, 1), (31, 4), (400, 3))
add_loop(
    "cfd_poisson",
    lesson("13_Step_10"),
    "p, b, nt, nx, ny, dx, dy",
    "p",
    poisson,
    (8, 2),
    (50, 100),
    (600, 100),
)
add(
    "cfd_cavity",
    from_script("step_11", lesson("14_Step_11")).cavity_flow,
    cavity,
    (8, 2),
    (41, 10),
    (200, 20),
)
add_loop(
    "cfd_channel",
    lesson("15_Step_12"),
    "u, v, p, udiff, tolerance, stepcount, rho, nu, F, dt, dx, dy",
    "u, v, stepcount",
    channel,
    (8, 2),
    (41, 10),
    (200, 20),
)


def script(name):
    return (ROOT / f"{name}-python/{name}.py").read_text("utf-8")


def euler(rng, n, steps):
    state = [(base + 0.1 * rng.random((n, n))) / n**2 for base in (1, 0, 0, 6)]
    return *state, 0.0, 0.2 * steps / n, 1e9, 1, 5 / 3, 0.4, 1 / n, 1 / n**2, False


def lattice(rng, n, steps):
    x, y = np.meshgrid(range(4 * n), range(n))
    velocities = np.array([[0, 0, 1, 1, 1, 0, -1, -1, -1], [0, 1, 1, 0, -1, -1, -1, 0, 1]])
    weights = np.array([16, 4, 1, 4, 1, 4, 1, 4, 1]) / 36
    cylinder = (x - n) ** 2 + (y - n / 2) ** 2 < (n / 4) ** 2
    return 10 + rng.random((n, 4 * n, 9)), cylinder, np.arange(9), *velocities, weights, 0.6, steps


def particles(rng, n):
    return rng.standard_normal((n, 3))


volume, nbody, sph = (from_script(name, script(name)) for name in ("finitevolume", "nbody", "sph"))
add("fv_flux", volume.getFlux, lambda rng, n: (*(1 + rng.random((8, n, n))), 5 / 3), 8, 128, 1200)
add_loop(
    "fv_euler",
    script("finitevolume"),
    "Mass, Momx, Momy, Energy, t, tEnd, tOut, outputCount, gamma, courant_fac, dx, vol, useSlopeLimiting",
    "Mass, Momx, Momy, Energy",
    euler,
    (8, 2),
    (64, 8),
    (400, 8),
)
add_loop(
    "lattice_boltzmann",
    script("latticeboltzmann"),
    "F, cylinder, idxs, cxs, cys, weights, tau, Nt",
    "F",
    lattice,
    (8, 2),
    (25, 10),
    (100, 30),
)
add(
    "nbody_acceleration",
    nbody.getAcc,
    lambda rng, n: (particles(rng, n), np.ones((n, 1)), 1.0, 0.1),
    8,
    300,
    2500,
)
add(
    "nbody_energy",
    nbody.getEnergy,
    lambda rng, n: (particles(rng, n), particles(rng, n), np.ones((n, 1)), 1.0),
    8,
    300,
    2500,
)
add(
    "sph_acceleration",
    sph.getAcc,
    lambda rng, n: (particles(rng, n), particles(rng, n), 2 / n, 0.1, 0.1, 1, 2.01, 1),
    8,
    400,
    1500,
)
add(
    "sph_density",
    sph.getDensity,
    lambda rng, n: (particles(rng, n), particles(rng, n), 2 / n, 0.1),
    8,
    400,
    2500,
)
