"""Stencils, fluid solvers and convolutions."""

import jax.numpy as jnp
from jax import lax, vmap
from whole_programs import fluids, stencils

from .porting import port, repeat, traced

INSIDE = slice(1, -1), slice(1, -1)


def _around(a):
    return a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]


def _laplacian(a):
    return _around(a) - 4 * a[INSIDE]


@port(0)
def burgers_1d(u, nu, dx, dt, nt):
    def step(_, u):
        inner = u[1:-1] - dt / dx * jnp.diff(0.5 * u[:-1] ** 2) + nu * dt / dx**2 * jnp.diff(u, 2)
        return jnp.concatenate([inner[-1:], inner, inner[:1]])

    return (lax.fori_loop(0, nt, step, u),) * 2


@port()
def maxwell_1d(permittivity, steps):
    middle = len(permittivity) // 2

    def step(fields, t):
        ez, hy = fields
        ez = ez.at[1:].add(-0.5 / permittivity[1:] * jnp.diff(hy))
        ez = ez.at[middle].add(jnp.exp(-0.5 * ((t - 12) / 4.0) ** 2))
        return (ez, hy.at[:-1].add(-0.5 * jnp.diff(ez))), ez[middle + 2]

    fields, probe = lax.scan(step, (jnp.zeros_like(permittivity),) * 2, jnp.arange(steps))
    return *fields, probe


@port()
def acoustic_wave_2d(speed, wavelet, dt, h):
    courant2 = (speed[INSIDE] * dt / h) ** 2

    def step(fields, amplitude):
        old, now = fields
        new = jnp.pad(2 * now[INSIDE] - old[INSIDE] + courant2 * _laplacian(now), 1)
        new = new.at[3, speed.shape[1] // 2].add(amplitude)
        return (now, new), new[2]

    fields, trace = lax.scan(step, (jnp.zeros_like(speed),) * 2, wavelet)
    return fields[1], trace


@port(0, 1)
def gray_scott(U, V, steps, Du=0.16, Dv=0.08, F=0.035, k=0.06):
    spread = traced(stencils.laplacian)

    def step(U, V):
        made = U * V * V
        return U + Du * spread(U) - made + F * (1 - U), V + Dv * spread(V) + made - (F + k) * V

    return None, *repeat(steps, step, U, V)


@port(0)
def conduction_3d(T, kappa, dt, steps):
    def gain(T, axis):
        faces = 0.5 * (
            lax.slice_in_dim(kappa, 1, None, axis=axis) + lax.slice_in_dim(kappa, 0, -1, axis=axis)
        )
        return jnp.diff(faces * jnp.diff(T, axis=axis), axis=axis, prepend=0, append=0)

    T = lax.fori_loop(0, steps, lambda _, T: T + dt * (gain(T, 0) + gain(T, 1) + gain(T, 2)), T)
    return T.max() - T.min(), T


@port(0)
def overrelaxation(phi, rho, omega, iterations):
    # The points of an anti-diagonal are independent, and taking those in turn keeps the order of the sweep.
    i, j = jnp.ogrid[1 : phi.shape[0] - 1, 1 : phi.shape[1] - 1]

    def front(k, state):
        largest, phi = state
        delta = jnp.where(i + j == k, (_around(phi) + rho[INSIDE]) / 4 - phi[INSIDE], 0)
        return jnp.maximum(largest, jnp.abs(delta).max()), phi.at[INSIDE].add(omega * delta)

    zero = jnp.zeros((), phi.dtype)
    return repeat(
        iterations, lambda _, phi: lax.fori_loop(2, sum(phi.shape) - 3, front, (zero, phi)), zero, phi
    )


@port(0)
def game_of_life(board, generations):
    def step(_, b):
        count = _around(b) + b[:-2, :-2] + b[:-2, 2:] + b[2:, :-2] + b[2:, 2:]
        return b.at[INSIDE].set(((count == 3) | ((b[INSIDE] == 1) & (count == 2))).astype(b.dtype))

    board = lax.fori_loop(0, generations, step, board)
    return board.sum(), board


@port(0)
def vorticity_box(w, viscosity, h, dt, steps):
    def step(psi, w):
        def relax(state):
            old, _, count = state
            new = old.at[INSIDE].set(0.25 * (_around(old) + h * h * w[INSIDE]))
            return new, jnp.sqrt(jnp.sum((new - old) ** 2) / (jnp.sum(new**2) + 1e-20)), count + 1

        psi = lax.while_loop(lambda state: (state[1] > 2e-2) & (state[2] < 60), relax, (psi, 1.0, 0))[0]
        wall = -2 * psi / h**2
        w = w.at[0].set(wall[1]).at[-1].set(wall[-2]).at[:, 0].set(wall[:, 1]).at[:, -1].set(wall[:, -2])
        carried = (psi[1:-1, 2:] - psi[1:-1, :-2]) * (w[2:, 1:-1] - w[:-2, 1:-1])
        carried -= (psi[2:, 1:-1] - psi[:-2, 1:-1]) * (w[1:-1, 2:] - w[1:-1, :-2])
        return psi, w.at[INSIDE].add(dt / h**2 * (viscosity * _laplacian(w) - carried / 4))

    return repeat(steps, step, jnp.zeros_like(w), w)


@port(0, 1)
def staggered_projection(u, v, force, dt, steps, tolerance):
    def step(p, u, v):
        u = u.at[INSIDE].add(dt * _laplacian(u))
        v = v.at[INSIDE].add(dt * _laplacian(v)).at[:, 1:-1].add(dt * 0.5 * (force[:, 1:] + force[:, :-1]))
        div = (jnp.diff(u, axis=0) + jnp.diff(v, axis=1)) / dt

        def sweep(state):
            residual = _laplacian(state[0]) - div
            return (
                jnp.pad(state[0][INSIDE] + 0.2 * residual, 1, "edge"),
                jnp.abs(residual).max(),
                state[2] + 1,
            )

        p = lax.while_loop(lambda state: (state[1] >= tolerance) & (state[2] < 40), sweep, (p, jnp.inf, 0))[0]
        return (
            p,
            u.at[1:-1].add(-dt * jnp.diff(p[INSIDE], axis=0)),
            v.at[:, 1:-1].add(-dt * jnp.diff(p[INSIDE])),
        )

    return repeat(steps, step, jnp.pad(jnp.zeros_like(force), 1), u, v)


@port(0)
def shock_tube(q, dx, t_end):
    def step(state):
        t, q = state
        velocity = q[1] / q[0]
        pressure = (fluids.GAMMA - 1) * (q[2] - 0.5 * q[1] * velocity)
        f = jnp.stack([q[1], q[1] * velocity + pressure, (q[2] + pressure) * velocity])
        speed = jnp.abs(velocity) + jnp.sqrt(fluids.GAMMA * pressure / q[0])
        dt = jnp.minimum(0.8 * dx / speed.max(), t_end - t)
        face = 0.5 * (f[:, 1:] + f[:, :-1] - jnp.maximum(speed[1:], speed[:-1]) * jnp.diff(q))
        return t + dt, q.at[:, 1:-1].add(-dt / dx * jnp.diff(face))

    q = lax.while_loop(lambda state: state[0] < t_end, step, (0.0, q))[1]
    return (q[0], q[1] / q[0]), q


@port(0)
def shallow_water(eta, depth, coriolis, dt, steps):
    def outflow(speed, eta, axis):
        flux = speed * (depth + jnp.where(speed > 0, eta, jnp.roll(eta, -1, axis)))
        return flux - jnp.roll(flux, 1, axis)

    def step(state, _):
        u, v, eta = state
        u = u.at[:-1].add(dt * (coriolis * v[:-1] - 9.81 * jnp.diff(eta, axis=0)))
        v = v.at[:, :-1].add(-dt * (coriolis[:-1] * u[:, :-1] + 9.81 * jnp.diff(eta)))
        eta -= dt * (outflow(u, eta, 0) + outflow(v, eta, 1))
        return (u, v, eta), 0.5 * jnp.mean(depth * (u**2 + v**2) + 9.81 * eta**2)

    (u, v, eta), energy = lax.scan(step, (jnp.zeros_like(eta), jnp.zeros_like(eta), eta), length=steps)
    return (u, v, energy), eta


@port()
def template_match(image, template):
    t = template - template.mean()

    def score(y, x):
        patch = lax.dynamic_slice(image, (y, x), t.shape)
        patch -= patch.mean()
        return (patch * t).sum() / jnp.sqrt((t**2).sum() * (patch**2).sum())

    ys, xs = (jnp.arange(n - k + 1) for n, k in zip(image.shape, t.shape, strict=True))
    return vmap(vmap(score, (None, 0)), (0, None))(ys, xs)


@port()
def bilateral_filter(img, radius, sigma_space, sigma_value):
    padded, present = jnp.pad(img, radius), jnp.pad(jnp.ones_like(img), radius)
    num = den = 0.0
    for k in range(2 * radius + 1):
        for m in range(2 * radius + 1):
            window = slice(k, k + img.shape[0]), slice(m, m + img.shape[1])
            near = ((k - radius) ** 2 + (m - radius) ** 2) / (2 * sigma_space**2)
            weight = present[window] * jnp.exp(-near - (padded[window] - img) ** 2 / (2 * sigma_value**2))
            num, den = num + weight * padded[window], den + weight
    return num / den


@port()
def feature_maps(signal, filters, bias, stride):
    z = jnp.maximum(lax.conv(signal[None], filters, (stride,), "VALID")[0] + bias[:, None], 0)
    return jnp.maximum(z[:, 0:-1:2], z[:, 1::2])
