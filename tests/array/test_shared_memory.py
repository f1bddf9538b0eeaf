"""Every function is done with memory that NumPy also holds when it returns, however busy the queue is."""

import inspect
import io
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_core import extend

HOSTS = {
    "a": np.float32([3, 1, 4, 2]),
    "b": np.float32([1, 2, 3, 5]),
    "m": np.float32([[4, 1], [1, 3]]),
    "t": np.float32([1, 2, 4]),
    "i": np.int32([1, 3, 2, 1]),
    "k": np.array([True, False, True, True]),
    "z": np.complex64([1, 2j, 3, 4]),
}
# The arguments of each function. Those that are not listed take `a`.
ARGUMENTS = {
    "a, b": """allclose append array_equal convolve copyto correlate digitize dot inner intersect1d isclose
        isin kron matmul may_share_memory meshgrid outer polyval setdiff1d setxor1d shares_memory union1d vdot
        vecdot broadcast_arrays linalg.matmul linalg.outer linalg.vecdot""",
    "m": """corrcoef cov diagonal fliplr matrix_transpose rot90 trace tril triu linalg.cholesky linalg.cond
        linalg.det linalg.diagonal linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.inv
        linalg.matrix_norm linalg.matrix_rank linalg.matrix_transpose linalg.pinv linalg.qr linalg.slogdet
        linalg.svd linalg.svdvals linalg.trace fft.fft2 fft.ifft2 fft.irfft2 fft.rfft2""",
    "m, m": "tensordot linalg.lstsq linalg.solve linalg.tensordot",
    "[a, b]": "column_stack concat concatenate dstack hstack lexsort stack vstack",
    "a, 1": "argpartition delete expand_dims full_like nanpercentile nanquantile pad partition roll",
    "a, 2": "array_split hsplit percentile sliding_window_view split tile",
    "m, 2": "fill_diagonal linalg.matrix_power vsplit",
    "a, i": "repeat take take_along_axis",
    "a, 4": "broadcast_to reshape",
    "a, 0.5": "quantile",
    "a, np.int32": "astype",
    "i": "bincount ix_",
    "z": "angle imag iscomplex isreal real",
    "k, a": "compress extract",
    "k, a, b": "where",
    "[k], [a]": "select",
    "t, t": "cross linalg.cross",
    "a, 2, b": "clip",
    "b, a": "searchsorted",
    "a, b, b": "interp",
    "a, 1, b": "insert",
    "a, i, b": "put",
    "a, i, b, 0": "put_along_axis",
    "m, 0, 1": "moveaxis swapaxes",
    "m, (1, 0)": "permute_dims",
    "m, 1": "linalg.tensorinv",
    "m, a[:2]": "linalg.tensorsolve",
    "[m, m, m]": "linalg.multi_dot",
    "'i,i', a, b": "einsum",
    "(i,), (4,)": "ravel_multi_index",
    "i, (2, 2)": "unravel_index",
    "4, a": "full",
    "a[0], a[1], 3": "linspace logspace",
    "a[1], a[2]": "arange",
    "max, a": "reduce scan",
    "b, a[::-1]": "array_equiv histogram2d polyadd polydiv polymul polysub",
    "[b, a]": "block histogramdd row_stack",
    "m, t[:2]": "matvec",
    "t[:2], m": "vecmat",
    "m.T": "diag_indices_from tril_indices_from triu_indices_from",
    "a, 3": "resize",
    "m.T, 1": "rollaxis",
    "m[None], 2": "dsplit",
    "xp.sum, 0, m": "apply_along_axis",
    "xp.sum, m, 0": "apply_over_axes",
    "i, [a, b, a, b]": "choose",
    "a, k, b": "place putmask",
    "a, [k], [xp.negative, 1]": "piecewise",
    "k": "packbits",
    "i.view(np.uint8)": "unpackbits",
    "a, b, 1": "polyfit",
    "a[1], a[2], 3": "geomspace",
    "a, np.float32": "fromiter",
    "i[1]": """bartlett base_repr binary_repr blackman diag_indices format_float_positional
        format_float_scientific hamming hanning tril_indices triu_indices""",
    "i[1], a[0]": "kaiser",
    "3, xp.triu, i[0]": "mask_indices",
}
TAKE_NO_ARRAY = """__array_namespace_info__ broadcast_shapes can_cast empty eye finfo fromfunction identity
    iinfo indices isdtype issubdtype ones strict_transfers synchronize tri vectorize zeros fft.fftfreq
    fft.rfftfreq jit prange frombuffer fromfile fromstring genfromtxt load loadtxt show_config
    get_printoptions mintypecode printoptions set_printoptions typename"""
OTHERS = {
    "vectorize": "xp.vectorize(checked)(a)",
    "empty_like": "xp.empty_like(a).shape",
    "broadcast": "list(xp.broadcast(a, b))",
    "ndenumerate": "[value for _, value in xp.ndenumerate(a)]",
    **{name: f"saved(xp.{name}, a)" for name in ("save", "savetxt", "savez", "savez_compressed")},
    "r_": "xp.r_[a, 0, b]",
    "c_": "xp.c_[a, b]",
    "mgrid": "xp.mgrid[: i[1], : i[2]]",
    "read by indices": "a[i]",
    "read by a mask": "a[k]",
    "read one element": "a[1]",
    "assign": "a.__setitem__(..., b + 1)",
    "assign by indices": "a.__setitem__(i[:2], b[:2])",
    "assign by a mask": "a.__setitem__(k, 0)",
    "assign a list": "a.__setitem__(..., [7, 8, 9, 6])",
    "fill": "a.fill(7)",
    "sort in place": "a.sort()",
    "out": "xp.cumsum(b, out=a)",
    "add.at": "xp.add.at(a, i, b)",
    "add.accumulate": "xp.add.accumulate(a)",
    "add.reduce": "xp.add.reduce(a)",
    "add.reduceat": "xp.add.reduceat(a, i)",
    "read flat": "m.T.flat[1:]",
    "assign flat": "m.T.flat.__setitem__(slice(1, 3), b)",
    "add.outer": "xp.add.outer(a, b)",
    "choice": "xp.random.default_rng(0).choice(a, 3)",
    "shuffle": "xp.random.default_rng(0).shuffle(a)",
    "normal": "xp.random.default_rng(0).normal(a, b)",
    "gamma": "xp.random.default_rng(0).gamma(a, b)",
    "poisson": "xp.random.default_rng(0).poisson(a)",
    "laplace": "xp.random.default_rng(0).laplace(a, b)",
    "RandomState": "xp.random.RandomState(0).shuffle(a)",
    "kernel": "twice(a, b, global_size=4) and None",
    "buffer": "through_a_buffer(a)",
}
# One of each kind of command. The others take a minute to compile.
QUICK = {"add", "sum", "cumsum", "take", "searchsorted", "histogram", "put", "copy", "sort", *OTHERS}


def checked(value):
    assert value >= 0
    return value


@clc.kernel
def twice(target, source):
    target[clc.global_id()] = 2 * source[clc.global_id()]


def through_a_buffer(a):
    buffer = cl.Buffer(a.shape, a.dtype)
    buffer.copy_from(a)
    return xp.asarray(buffer)


def saved(save, a):
    save(file := io.BytesIO(), a)
    file.seek(0)
    stored = np.loadtxt(file) if save is xp.savetxt else np.load(file)
    return stored if isinstance(stored, np.ndarray) else stored["arr_0"]


def calls():
    listed = {name: arguments for arguments, names in ARGUMENTS.items() for name in names.split()}
    found = {}
    for prefix, module in (("", xp), ("linalg.", xp.linalg), ("fft.", xp.fft)):
        for name in module.__all__:
            function = getattr(module, name)
            if isinstance(function, type(xp.add)):
                operand = "i" if "f" not in "".join(getattr(np, name, np.add).types) else "a"
                arguments = "a, i" if name == "ldexp" else ", ".join([operand] * function.nin)
                found[name] = f"xp.{name}({arguments})"
            elif inspect.isfunction(function) and prefix + name not in TAKE_NO_ARRAY.split():
                found[prefix + name] = f"xp.{prefix}{name}({listed.get(prefix + name, 'a')})"
    return [
        pytest.param(call, id=name, marks=() if name in QUICK else pytest.mark.slow)
        for name, call in (found | OTHERS).items()
    ]


@pytest.fixture
def shared(device):
    if "shared_memory" not in device.features:
        pytest.skip("the device does not share memory with the host")


def imported(values):
    host = values.copy()
    return host, xp.asarray(host, copy=False)


def exported(values):
    array = xp.asarray(values)
    return np.from_dlpack(array), array


def leaves(result):
    return (
        [leaf for part in result for leaf in leaves(part)] if isinstance(result, tuple | list) else [result]
    )


def outcome(call, share, busy):
    """The host's arrays when a call returns, and its results if the host then changes them."""
    pairs = {name: share(values) for name, values in HOSTS.items()}
    hosts = [host for host, _ in pairs.values()]
    names = {**globals(), **{name: array for name, (_, array) in pairs.items()}}
    gate = cl.UserEvent()
    opener = threading.Timer(0.01 * busy, gate.complete)
    cl.queue().marker(gate)
    opener.start()
    results = leaves(eval(call, names))
    results = [each for each in results if not any(xp.shares_memory(each, host) for host in hosts)]
    if not busy:
        xp.synchronize()
    seen = [host.copy() for host in hosts]
    if busy:
        for host in hosts:
            host[...] = 0
    seen += [each.get() if isinstance(each, xp.CLArray) else each for each in results]
    opener.join()
    return seen


@pytest.mark.parametrize("call", calls())
def test_a_function_is_done_with_shared_memory_when_it_returns(shared, either_path, call):
    for share in (imported, exported):
        expected = outcome(call, share, busy=False)
        for found, wanted in zip(outcome(call, share, busy=True), expected, strict=True):
            assert_array_equal(found, wanted)


def test_a_launch_that_waits_for_a_user_event_returns_at_once(shared):
    (host, a), gate = imported(HOSTS["a"]), cl.UserEvent()
    event = twice(a, a, global_size=4, wait_for=gate)
    assert not event.done
    gate.complete()
    event.wait()
    assert_array_equal(host, 2 * HOSTS["a"])


def test_commands_stop_waiting_once_numpy_lets_go_and_never_wait_for_staged_memory(shared):
    host, a = exported(HOSTS["a"])
    staging = extend.stage(cl.device(), [staged := HOSTS["b"].copy()])
    twice(a, a, global_size=4)
    del host
    gate = cl.UserEvent()
    opener = threading.Timer(30, gate.complete)
    opener.start()
    cl.queue().marker(gate)
    done = twice(staging.views[0], a, global_size=4).done
    opener.cancel()
    gate.complete()
    staging.finish([True])
    assert not done
    assert_array_equal(staged, 4 * HOSTS["a"])


def test_a_profile_shows_what_numpy_does_on_a_devices_memory(shared):
    a = xp.asarray(HOSTS["a"])
    with cl.profile() as profile, extend.host_work("halve", [], [a.__cl_view__()]) as (values,):
        values /= 2
    (record,) = profile.records
    assert (record.name, record.kind) == ("halve", "host") and record.duration > 0
    assert_array_equal(a.get(), HOSTS["a"] / 2)
