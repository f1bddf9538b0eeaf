"""Sparse matrices and graphs, stored by compressed rows."""

import numpy as np

from .program import define


def csr_times(indptr, indices, data, x):
    y = np.zeros(len(indptr) - 1)
    for row in range(len(y)):
        lo, hi = indptr[row], indptr[row + 1]
        y[row] = np.sum(data[lo:hi] * x[indices[lo:hi]])
    return y


def conjugate_gradients(indptr, indices, data, b, max_iterations):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rr = r @ r
    for _ in range(max_iterations):
        Ap = csr_times(indptr, indices, data, p)
        alpha = rr / (p @ Ap)
        x += alpha * p
        r -= alpha * Ap
        rr, rr_old = r @ r, rr
        if np.sqrt(rr) < 1e-8:
            break
        p = r + rr / rr_old * p
    return x


def pagerank(starts, sources, out_degree, damping, iterations):
    n = len(out_degree)
    rank = np.full(n, 1.0 / n)
    for _ in range(iterations):
        share = rank / out_degree
        for page in range(n):
            total = 0.0
            for e in range(starts[page], starts[page + 1]):
                total += share[sources[e]]
            rank[page] = (1 - damping) / n + damping * total
    return rank


def breadth_first(starts, neighbours, root):
    n = starts.size - 1
    distance = -np.ones(n, dtype=np.int64)
    queue = np.empty(n, dtype=np.int64)
    queue[0] = root
    distance[root] = 0
    head, tail = 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for other in neighbours[starts[node] : starts[node + 1]]:
            if distance[other] >= 0:
                continue
            distance[other] = distance[node] + 1
            queue[tail] = other
            tail += 1
    return distance


def _graph(rng, n, degree):
    """A connected undirected graph, in which each node is also its own neighbour: rows, starts, columns."""
    nodes = np.arange(n)
    one = np.concatenate([nodes, nodes[1:], rng.integers(0, n, n * degree // 2)])
    other = np.concatenate([nodes, nodes[:-1], rng.integers(0, n, n * degree // 2)])
    rows, columns = np.divmod(np.unique(np.concatenate([one * n + other, other * n + one])), n)
    return rows, np.searchsorted(rows, np.arange(n + 1)), columns


def _system(rng, n, degree, iterations):
    rows, starts, columns = _graph(rng, n, degree)
    data = np.where(rows == columns, np.diff(starts)[rows] + 1.0, -1.0)
    return starts, columns, data, rng.normal(size=n), iterations


def _web(rng, n, degree, iterations):
    _, starts, columns = _graph(rng, n, degree)
    return starts, columns, np.diff(starts).astype(float), 0.85, iterations


PROGRAMS = [
    define(conjugate_gradients, _system, (12, 2, 4), (200, 12, 8), (8000, 30, 12)),
    define(pagerank, _web, (12, 2, 3), (400, 6, 8), (15_000, 8, 12)),
    define(
        breadth_first,
        lambda rng, n, degree: (*_graph(rng, n, degree)[1:], 0),
        (20, 2),
        (3000, 6),
        (110_000, 6),
        tags=("serial",),
    ),
]
