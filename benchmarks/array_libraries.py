"""The array libraries that benchmarks/arrays.py compares, each driven as its documentation recommends."""

from __future__ import annotations

import itertools
import tracemalloc

import numpy as np
from harness import Absent, Peer, optional

import cl_array as xp
import cl_core as cl


def outputs(result):
    """A program's results as a tuple."""
    return result if isinstance(result, tuple) else (result,)


class Library:
    """NumPy, and the base of the others."""

    name = "NumPy"
    np = np

    def __init__(self):
        self.generator = self.np.random.default_rng(0)

    def set_interior(self, array, values):
        array[(slice(1, -1),) * array.ndim] = values
        return array

    def repeat(self, count, step, *state):
        for _ in range(count):
            state = step(*state)
        return state

    def uniform(self, size):
        return self.generator.random(size, dtype=np.float32)

    def upload(self, hosts):
        return [self.np.array(host) if isinstance(host, np.ndarray) else host for host in hosts]

    def download(self, array):
        return np.asarray(array)

    def wait(self):
        pass

    def caller(self, program, arguments):
        """A function that runs a program once and waits for its results."""

        def call():
            result = program.run(self, *arguments)
            self.wait()
            return result

        return call

    def start(self, result):
        return result

    def peer(self, program, hosts, queued=False):
        """With `queued`, each call starts its work and only the end of a batch waits."""
        arguments = self.upload(hosts)
        call = self.caller(program, arguments)

        def result():
            return [self.download(each) for each in outputs(call())]

        if queued:
            return Peer(lambda: self.start(program.run(self, *arguments)), result, finish=self.wait)
        return Peer(call, result)

    def peak_bytes(self, program, hosts):
        """The most bytes that a run holds in arrays, beyond its inputs."""
        call = self.caller(program, self.upload(hosts))
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak


class Ours(Library):
    name = "ours"
    np = xp
    _numbers = itertools.count()

    def wait(self):
        xp.synchronize()

    def start(self, result):
        xp.evaluate(*outputs(result))

    def peak_bytes(self, program, hosts):
        # A device of its own has a pool whose peak is this run's.
        device = cl.device().restricted(name=f"measured {next(self._numbers)}")
        with cl.use_device(device):
            fresh = Ours()
            call = fresh.caller(program, fresh.upload(hosts))
            inputs = device.pool_statistics().used_bytes
            call()
        del call
        device.trim_pool()
        return device.pool_statistics().peak_bytes - inputs


class CuPy(Library):
    name = "CuPy"

    def __init__(self, cupy):
        self.np = cupy
        super().__init__()

    def download(self, array):
        return array.get()

    def wait(self):
        self.np.cuda.get_current_stream().synchronize()

    def peak_bytes(self, program, hosts):
        call = self.caller(program, self.upload(hosts))
        pool = self.np.cuda.MemoryPool()
        peak = 0

        def allocate(size):
            nonlocal peak
            memory = pool.malloc(size)
            peak = max(peak, pool.used_bytes())
            return memory

        with self.np.cuda.using_allocator(allocate):
            call()
        return peak


class Jax(Library):
    name = "jax.jit"

    def __init__(self, jax):
        self.jax, self.np = jax, jax.numpy
        self.key = None

    def set_interior(self, array, values):
        return array.at[(slice(1, -1),) * array.ndim].set(values)

    def repeat(self, count, step, *state):
        return self.jax.lax.fori_loop(0, count, lambda _, state: step(*state), state)

    def uniform(self, size):
        self.key, key = self.jax.random.split(self.key)
        return self.jax.random.uniform(key, (size,))

    def caller(self, program, arguments):
        def traced(key, *arguments):
            self.key = key
            return program.run(self, *arguments)

        sizes = [place for place, each in enumerate(arguments, 1) if isinstance(each, int)]
        donated = [len(arguments)] if program.writes_last else []
        compiled = self.jax.jit(traced, static_argnums=sizes, donate_argnums=donated)
        key = self.jax.random.key(0)

        def call():
            result = self.jax.block_until_ready(compiled(key, *arguments))
            if donated:
                arguments[-1] = result
            return result

        return call


class Numexpr(Library):
    name = "numexpr"

    def __init__(self, numexpr):
        self.numexpr = numexpr

    def evaluate(self, text, out=None, **names):
        # A Python float would make numexpr compute in double precision.
        names = {
            name: np.float32(value) if isinstance(value, float) else value for name, value in names.items()
        }
        return self.numexpr.evaluate(text, names, out=out)

    def caller(self, program, arguments):
        return lambda: program.numexpr(self.evaluate, *arguments)


def libraries(on_gpu):
    """Ours and each peer for a kind of device, by name. One that cannot run is Absent."""
    found = {"ours": Ours()}
    if on_gpu:
        cupy = optional("cupy")
        found["CuPy"] = CuPy(cupy) if cupy else Absent()
    else:
        numexpr = optional("numexpr")
        found |= {"NumPy": Library(), "numexpr": Numexpr(numexpr) if numexpr else Absent()}
    if (jax := optional("jax")) is None:
        found["jax.jit"] = Absent()
    elif on_gpu and jax.default_backend() == "cpu":
        found["jax.jit"] = Absent("installed without GPU support")
    else:
        if not on_gpu:
            jax.config.update("jax_default_device", jax.devices("cpu")[0])
        found["jax.jit"] = Jax(jax)
    return found
