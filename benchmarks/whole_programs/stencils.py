"""Time-stepping stencils in one to three dimensions."""

import numpy as np

from .program import define


def burgers_1d(u, nu, dx, dt, nt):
    for _ in range(nt):
        un = u.copy()
        flux = 0.5 * un**2
        u[1:-1] = (
            un[1:-1]
            - dt / dx * (flux[1:-1] - flux[:-2])
            + nu * dt / dx**2 * (un[2:] - 2 * un[1:-1] + un[:-2])
        )
        u[0] = u[-2]
        u[-1] = u[1]
    return u


def maxwell_1d(permittivity, steps):
    cells = len(permittivity)
    ez = np.zeros(cells)
    hy = np.zeros(cells)
    probe = np.zeros(steps)
    for t in range(steps):
        for k in range(1, cells):
            ez[k] += 0.5 / permittivity[k] * (hy[k - 1] - hy[k])
        ez[cells // 2] += np.exp(-0.5 * ((t - 12) / 4.0) ** 2)
        for k in range(cells - 1):
            hy[k] += 0.5 * (ez[k] - ez[k + 1])
        probe[t] = ez[cells // 2 + 2]
    return ez, hy, probe


def acoustic_wave_2d(speed, wavelet, dt, h):
    nz, nx = speed.shape
    previous, current, following = np.zeros((nz, nx)), np.zeros((nz, nx)), np.zeros((nz, nx))
    trace = np.zeros((len(wavelet), nx))
    courant2 = (speed * dt / h) ** 2
    for it, amplitude in enumerate(wavelet):
        lap = current[2:, 1:-1] + current[:-2, 1:-1] + current[1:-1, 2:] + current[1:-1, :-2]
        lap -= 4 * current[1:-1, 1:-1]
        following[1:-1, 1:-1] = 2 * current[1:-1, 1:-1] - previous[1:-1, 1:-1] + courant2[1:-1, 1:-1] * lap
        following[3, nx // 2] += amplitude
        previous, current, following = current, following, previous
        trace[it] = current[2]
    return current, trace


def laplacian(Z):
    return np.roll(Z, 1, 0) + np.roll(Z, -1, 0) + np.roll(Z, 1, 1) + np.roll(Z, -1, 1) - 4 * Z


def gray_scott(U, V, steps, Du=0.16, Dv=0.08, F=0.035, k=0.06):
    for _ in range(steps):
        reaction = U * V * V
        U += Du * laplacian(U) - reaction + F * (1 - U)
        V += Dv * laplacian(V) + reaction - (F + k) * V


def conduction_3d(T, kappa, dt, steps):
    """Heat flow through a block of varying conductivity, with insulated faces."""
    for _ in range(steps):
        qx = 0.5 * (kappa[1:] + kappa[:-1]) * (T[1:] - T[:-1])
        qy = 0.5 * (kappa[:, 1:] + kappa[:, :-1]) * (T[:, 1:] - T[:, :-1])
        qz = 0.5 * (kappa[..., 1:] + kappa[..., :-1]) * (T[..., 1:] - T[..., :-1])
        change = np.zeros(T.shape)
        change[:-1] += qx
        change[1:] -= qx
        change[:, :-1] += qy
        change[:, 1:] -= qy
        change[..., :-1] += qz
        change[..., 1:] -= qz
        T += dt * change
    return T.max() - T.min()


def overrelaxation(phi, rho, omega, iterations):
    ny, nx = phi.shape
    largest = 0.0
    for _ in range(iterations):
        largest = 0.0
        for i in range(1, ny - 1):
            for j in range(1, nx - 1):
                mean = (phi[i + 1, j] + phi[i - 1, j] + phi[i, j + 1] + phi[i, j - 1] + rho[i, j]) / 4
                delta = mean - phi[i, j]
                phi[i, j] += omega * delta
                largest = max(largest, abs(delta))
    return largest


def game_of_life(board, generations):
    for _ in range(generations):
        neighbours = (
            board[:-2, :-2] + board[:-2, 1:-1] + board[:-2, 2:] + board[1:-1, :-2]
            + board[1:-1, 2:] + board[2:, :-2] + board[2:, 1:-1] + board[2:, 2:]
        )  # fmt: skip
        alive = board[1:-1, 1:-1] == 1
        board[1:-1, 1:-1] = (neighbours == 3) | (alive & (neighbours == 2))
    return board.sum()


def _sine(rng, n, steps):
    return 1.5 + np.sin(np.linspace(0, 2 * np.pi, n)), 0.5, 1.0, 0.2, steps


def _survey(rng, n, steps):
    return rng.uniform(1.5, 2.5, (n, n + 2)), np.sin(0.3 * np.arange(steps)), 0.2, 1.0


def _chemicals(rng, n, steps):
    return rng.uniform(0.5, 0.6, (n, n)), rng.uniform(0.2, 0.3, (n, n)), steps


def _block(rng, n, steps):
    return rng.random((n, n + 1, n + 2)), rng.uniform(0.5, 1, (n, n + 1, n + 2)), 0.1, steps


def _charges(rng, n, steps):
    return np.zeros((n, n + 1)), rng.normal(size=(n, n + 1)), 1.5, steps


def _board(rng, n, steps):
    return rng.integers(0, 2, (n, n + 1), dtype=np.int32), steps


PROGRAMS = [
    define(burgers_1d, _sine, (20, 6), (400, 600), (20_000, 4000)),
    define(maxwell_1d, lambda rng, n, t: (rng.uniform(1, 4, n), t), (16, 14), (120, 60), (800, 550)),
    define(acoustic_wave_2d, _survey, (9, 7), (70, 100), (500, 180)),
    define(gray_scott, _chemicals, (8, 4), (64, 50), (450, 100)),
    define(conduction_3d, _block, (5, 3), (22, 25), (100, 15)),
    define(overrelaxation, _charges, (7, 3), (26, 8), (130, 18), tags=("serial",)),
    define(game_of_life, _board, (10, 4), (100, 100), (900, 100)),
]
