"""Bit manipulation."""

import numpy as np

from .program import define


def crc32(message):
    table = np.zeros(256, dtype=np.int64)
    for byte in range(256):
        c = byte
        for _ in range(8):
            c = (c >> 1) ^ 0xEDB88320 if c & 1 else c >> 1
        table[byte] = c
    crc = 0xFFFFFFFF
    for byte in message:
        crc = table[(crc ^ int(byte)) & 0xFF] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF


def spread_bits(v):
    v = (v | (v << 16)) & 0x030000FF
    v = (v | (v << 8)) & 0x0300F00F
    v = (v | (v << 4)) & 0x030C30C3
    return (v | (v << 2)) & 0x09249249


def morton_codes(points):
    cell = (points * 1024).astype(np.int64)
    return spread_bits(cell[:, 0]) | (spread_bits(cell[:, 1]) << 1) | (spread_bits(cell[:, 2]) << 2)


def popcount(words):
    words = words - ((words >> 1) & 0x55555555)
    words = (words & 0x33333333) + ((words >> 2) & 0x33333333)
    return (((words + (words >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


def nearest_fingerprints(queries, library):
    nearest = np.zeros(len(queries), dtype=np.int64)
    distance = np.zeros(len(queries), dtype=np.int64)
    for q in range(len(queries)):
        differing = popcount(library ^ queries[q]).sum(axis=1)
        nearest[q] = differing.argmin()
        distance[q] = differing[nearest[q]]
    return nearest, distance


def heisenberg_chain(psi, sites):
    """Apply the Hamiltonian of a ring of spins to a state."""
    result = np.zeros_like(psi)
    for state in range(1 << sites):
        for i in range(sites):
            j = (i + 1) % sites
            if (state >> i) & 1 == (state >> j) & 1:
                result[state] += 0.25 * psi[state]
            else:
                flipped = state ^ (1 << i | 1 << j)
                result[state] += 0.5 * psi[flipped] - 0.25 * psi[state]
    return result


def _fingerprints(rng, queries, known):
    return tuple(rng.integers(0, 2**32, (n, 16), dtype=np.uint32) for n in (queries, known))


PROGRAMS = [
    define(
        crc32,
        lambda rng, n: (rng.integers(0, 256, n, dtype=np.uint8),),
        30,
        20_000,
        1_200_000,
        tags=("serial",),
    ),
    define(morton_codes, lambda rng, n: (rng.integers(0, 4096, (n, 3)) / 4096,), 20, 120_000, 3_500_000),
    define(nearest_fingerprints, _fingerprints, (4, 9), (50, 1200), (300, 15_000)),
    define(heisenberg_chain, lambda rng, n: (rng.normal(size=2**n), n), 4, 10, 15),
]
