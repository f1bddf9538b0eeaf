"""Dask keeps CLArray chunks on the device, in one process and on a cluster."""

import importlib.util
import ipaddress
import os
import time

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl

HOST = np.random.default_rng(0).random((8, 12), np.float32)


@pytest.fixture
def da(require):
    require(importlib.util.find_spec("distributed"), "dask")
    import dask.array

    import cl_array.dask  # noqa: F401

    return dask.array


@clc.kernel
def blur_rows(a, out):
    i, j = clc.global_id(0), clc.global_id(1)
    out[i, j] = a[max(i - 1, 0), j] + a[i, j] + a[min(i + 1, len(a) - 1), j]


def blur(block):
    if isinstance(block, np.ndarray):
        padded = np.pad(block, [(1, 1), (0, 0)], "edge")
        return padded[:-2] + block + padded[2:]
    out = xp.empty_like(block)
    blur_rows(block, out, global_size=block.shape)
    return out


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def slow(function):
    return pytest.param(function, marks=pytest.mark.slow)


CASES = {
    "elementwise": lambda da, x: da.exp(-x * x) + x[0],
    "sum": lambda da, x: x.sum(0),
    "mean": lambda da, x: x.mean(),
    "rechunk": lambda da, x: x.rechunk((8, 4)).T,
    "map_blocks": lambda da, x: x.map_blocks(blur),
    "map_overlap": lambda da, x: x.map_overlap(blur, depth=(1, 0), boundary="reflect"),
    "percentile": slow(lambda da, x: da.percentile(x[0], np.float32([25, 50]), "lower")),
    "assignment": slow(lambda da, x: assigned(x, ([1, 5], slice(2, 9)), x[0, :7])),
    "searchsorted": slow(lambda da, x: da.searchsorted(x[0].cumsum(0), x)),
    "cov": slow(lambda da, x: da.cov(x + x[0], dtype="f4")),
    "std": slow(lambda da, x: x.std(1)),
    "max": slow(lambda da, x: x.max(1)),
    "argmax": slow(lambda da, x: x.argmax(0)),
    "nanmean": slow(lambda da, x: da.nanmean(da.where(x > 0.9, np.nan, x), 0)),
    "any": slow(lambda da, x: (x > 0.9).any(0)),
    "cumsum": slow(lambda da, x: x.cumsum(1)),
    "matmul": slow(lambda da, x: x @ x.T),
    "tensordot": slow(lambda da, x: da.tensordot(x, x, (0, 0))),
    "take": slow(lambda da, x: x[[5, 0, 6], ::-2]),
    "mask": slow(lambda da, x: x[x > 0.5]),
    "stack": slow(lambda da, x: da.stack([x, x + 1]).reshape(16, 12)),
    "periodic": slow(lambda da, x: x.map_overlap(blur, depth=(1, 0), boundary="periodic")),
    "constant": slow(lambda da, x: x.map_overlap(blur, depth=(1, 0), boundary=2)),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_results_stay_on_the_device(da, device, case):
    x = da.from_array(HOST, chunks=(4, 6))
    with xp.strict_transfers():
        lazy = case(da, x.to_backend("cl_array"))
        result = lazy.compute(scheduler="synchronous")
    expected = case(da, x).compute(scheduler="synchronous")
    assert (type(result), result.device) == (xp.CLArray, device)
    assert result.dtype == lazy.dtype == expected.dtype
    np.testing.assert_allclose(result.get(), expected, rtol=1e-5)


def test_ways_in_and_out(da):
    import dask

    a = xp.asarray(HOST)
    with xp.strict_transfers(), dask.config.set({"array.backend": "cl_array"}):
        x = da.from_array(a, chunks=4)
        made = da.full(HOST.shape, 2, dtype="f4", chunks=4) * da.arange(12, dtype="f4", chunks=4)
        results = dask.compute(made, x + a, a + x)
    assert {type(result) for result in results} == {xp.CLArray}
    np.testing.assert_array_equal(
        xp.stack(results).get(), [np.tile(2 * np.arange(12), (8, 1)), 2 * HOST, 2 * HOST]
    )
    np.testing.assert_array_equal(x.to_backend("numpy").compute(), HOST, strict=True)


def test_a_scalar_result_can_go_to_the_host(da):
    total = da.from_array(HOST, chunks=4).to_backend("cl_array").sum()
    assert type(total._meta) is xp.CLArray
    assert type(total.to_backend("numpy").compute()) in (np.ndarray, np.float32)


def test_random_chunks(da):
    import dask

    def draw():
        modern = da.random.default_rng(1).random((2, 500), dtype="f4", chunks=(1, 500))
        return dask.compute(modern, da.random.RandomState(1).randint(9, size=6, chunks=3))

    with xp.strict_transfers(), dask.config.set({"array.backend": "cl_array"}):
        (uniform, legacy), (again, _) = draw(), draw()
    assert uniform.tolist() == again.tolist() and legacy.tolist() == draw()[1].tolist()
    assert abs(uniform.get().mean() - 0.5) < 0.04 and abs(np.corrcoef(uniform.get())[0, 1]) < 0.2


def test_size_and_serialisation(da):
    from dask.sizeof import sizeof
    from distributed.protocol import deserialize, serialize

    a = xp.asarray(np.arange(1 << 16, dtype=np.float32)).reshape(256, 256)[::-2]
    assert a.nbytes <= sizeof(a) < a.nbytes + 1024
    header, frames = serialize(a)
    assert max(memoryview(frame).nbytes for frame in frames) == a.nbytes, "the values travel out of band"
    np.testing.assert_array_equal(deserialize(header, frames).get(), a.get(), strict=True)


def test_the_plugin_refuses_what_workers_could_not_look_up(da):
    from cl_array.dask import DevicePlugin

    with pytest.raises(TypeError, match="names or indices"):
        DevicePlugin([cl.device()])
    with pytest.raises(ValueError, match="empty"):
        DevicePlugin([])


LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}
MEMORY_LIMIT = 1 << 30


@pytest.fixture
def client(da, tmp_path):
    import dask
    import distributed
    import psutil

    from cl_array.dask import DevicePlugin

    # The driver and its compiler take a few hundred megabytes that Dask cannot spill.
    settings = {"distributed.worker.memory.target": 0.2, "temporary-directory": str(tmp_path)}
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=MEMORY_LIMIT, **LOOPBACK
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        for process in map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()]):
            listening = [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"]
            assert all(ipaddress.ip_address(address).is_loopback for address in listening)
        client.register_plugin(DevicePlugin([0, "baseline"]))
        yield client


def device_names(client):
    return sorted(client.run(lambda: cl.device().name).values())


@pytest.mark.slow
def test_a_cluster_gives_each_worker_a_device_and_survives_losing_one(da, client):
    import distributed
    import psutil

    names = sorted([cl.device(0).name, cl.device("baseline").name])
    assert device_names(client) == names

    @clc.kernel
    def cube(a, out):
        out[clc.global_id(0)] = a[clc.global_id(0)] ** 3

    def slowly(block):
        assert block.device is cl.device()
        time.sleep(0.2)
        out = xp.empty_like(block)
        cube(block, out, global_size=block.shape)
        return out

    host = np.arange(4000, dtype=np.int64)
    cubes = (
        da.from_array(host, chunks=100).to_backend("cl_array").map_blocks(slowly, meta=xp.empty(0, np.int64))
    )
    cubes = cubes.persist()
    parts = distributed.futures_of(cubes)
    first = next(distributed.as_completed(parts))
    victim = client.who_has([first])[first.key][0]
    process = client.run(os.getpid, workers=[victim])[victim]
    assert not all(part.done() for part in parts)
    psutil.Process(process).kill()

    result = (cubes + cubes[::-1]).compute()
    assert type(result) is xp.CLArray
    np.testing.assert_array_equal(result.get(), host**3 + host[::-1] ** 3)
    client.wait_for_workers(2, timeout=120)
    assert process not in client.run(os.getpid).values()
    assert device_names(client) == names


@pytest.mark.slow
def test_an_array_larger_than_all_the_workers_memory(da, client):
    import distributed

    rows, length = 160, 1 << 22
    workers = set(client.run(os.getpid).values())
    steps = da.arange(rows, chunks=1, dtype=np.int32).to_backend("cl_array")
    x = steps[:, None] + da.ones((rows, length), chunks=(1, length), dtype=np.int32, meta=steps._meta)
    assert x.nbytes > 2 * MEMORY_LIMIT
    x = x.persist()
    distributed.wait(x, timeout=600)
    assert all(client.run(lambda dask_worker: len(dask_worker.data.slow)).values()), "nothing was spilled"
    sums = x.sum(1).compute()
    assert type(sums) is xp.CLArray
    np.testing.assert_array_equal(sums.get(), np.arange(1, rows + 1) * length)
    assert set(client.run(os.getpid).values()) == workers, "a worker ran out of memory"
