"""Creating, viewing, indexing and joining arrays, and printing them."""

import subprocess
import sys

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import agree, both_refuse, commands, evaluated, executed, fitted, same, sample

pytestmark = pytest.mark.usefixtures("device")

CREATION = """
np.fromfunction(lambda i, j: i - j, (2, 3), dtype=int); np.polyval(a[0, 0, :2], a); np.logspace(0, 0, 2)
np.zeros((2, 3)); np.ones(4, dtype=np.int8); np.full((2, 2), 7); np.full(3, 2.5); np.full((2, 4), a[0, 0])
np.zeros_like(a); np.ones_like(a, dtype=bool); np.full_like(a, 3, shape=(2,)); np.zeros((0, 3), order="F")
np.asarray([[1, 2], [3, 4]]); np.asarray(1.5); np.asarray([1j]); np.array([a[0, 0], a[1, 1]])
np.array(a, ndmin=5); np.asarray([a[0, 0, 0], a[1, 1, 1]]); np.asarray(range(3)); np.asarray([])
np.asarray(True); np.asfortranarray(a); np.arange(5); np.arange(2, 11, 3, dtype=np.int16)
np.arange(0, 1, 0.25); np.arange(5, 0); np.arange(9, -9, -4); np.arange(100_000)
np.arange(3, -70_000, -0.5, dtype=np.float32); np.linspace(0, 1, 5, dtype=np.float32)
np.linspace(0, 8, 4, endpoint=False); np.linspace(0, 1, 0); np.linspace(0, 65_536, 65_537)
np.linspace(a[0, 0], a[1, 1], 5, axis=1); np.eye(3); np.eye(2, 4, k=1, dtype=int); np.eye(2, k=-5)
np.identity(2); np.tri(3, 4, -1); np.tril(a); np.triu(a, 2); np.diag(a[0, 0], -1); np.diag(a[0], 1)
np.indices((2, 3)); np.meshgrid(a[0, 0], a[0, :, 0])
np.meshgrid(a[0, 0], a[0, :, 0], a[:, 0, 0], indexing="ij", sparse=True)
"""
VIEWS = """
np.hsplit(a, 3); np.vsplit(a, 2)
a[1]; a[-1, 1:]; a[..., ::-2]; a[:, None, 1]; a[5:]; a[1, 2, 3]; a[1, 2, 3, ...]; a[()]
a[:, 2:0:-1, -99:99]; a.T; a.mT; a.transpose(1, 0, 2); np.permute_dims(a, (2, 0, 1)); a.swapaxes(0, -1)
np.moveaxis(a, (0, 1), (2, 0)); a.reshape(4, -1); a.T.reshape(6, 4); a[:, :, ::2].reshape(6, 2)
a.reshape(4, 6, order="F"); a.ravel("F"); a.T.ravel("K"); a.T.flatten(); a[:, :1].squeeze()
np.expand_dims(a, (0, -1)); np.flip(a); np.flip(a, 1); np.rot90(a, 3)
np.broadcast_to(a[:, :1], (5, 2, 3, 4)); np.broadcast_arrays(a[0, 0], a[:, :, :1]); np.unstack(a, axis=1)
np.split(a, 2, axis=2); np.array_split(a, 3, axis=2); np.split(a, [1, 9], axis=1); a.diagonal(1, 1, 2)
np.atleast_2d(a[0, 0]); np.atleast_3d(a[0]); a.view(np.uint8); a.view(np.complex64).imag; a.real; a.imag
list(a)
"""
JOINING = """
np.concatenate([a, a[:1]]); np.concat([a, a[:, :0], a], axis=1); np.concatenate([a, a[0]], axis=None)
np.concatenate([a, a > 0]); np.stack([a, a[::-1]], axis=-1); np.vstack([a[0], a[1, 0]]); np.hstack([a, a])
np.hstack([a[0, 0], a[0, 1]]); np.dstack([a[0], a[1]]); np.column_stack([a[0], a[0, :, 0]])
np.append(a, a[0]); np.tile(a, 2); np.tile(a[0, 0], (2, 1, 3)); np.tile(a, 0); np.roll(a, 5)
np.roll(a, (1, -7, 1), (0, 2, 2)); np.pad(a, 1); np.pad(a[0], ((1, 2), (0, 3)), constant_values=(4, 5))
np.pad(a, 2, "edge"); np.pad(a, 9, "wrap"); np.pad(a, (9, 4), "reflect"); np.pad(a, (3, 11), "symmetric")
np.pad(a[0, 0], 7, "reflect", reflect_type="odd"); np.pad(a[0, 0], (1, 2), "maximum", stat_length=2)
np.pad(a[0, 0], 4, "linear_ramp", end_values=(1, 2))
"""
ASSIGNMENTS = """
np.copyto(a, 2); np.copyto(a, a[0, 0], where=a > 0)
a[0] = 1; a[..., 1] = [1, 2, 3]; a[1, 2, 3] = -2.5; a[:, ::2] = a[0, 0]; a[0] = a[1:]; a[::-1] = a
a.fill(3); a[0, 0, 0], a[0, 0, 1] = a[0, 0, 1], a[0, 0, 0]; a[:, 1:] = a[:, :-1]; a[:0] = 5
a[0, 0] = np.arange(4); a.T[1] = 7; a.reshape(-1)[::5] = 9; a.view(np.complex64).real = 1
np.fill_diagonal(a[0], 8); a.copy()[0] = 1
"""
MISTAKES = """
np.copyto(a, 1j); np.copyto(a[0], a)
a[2]; a[0, 0, 0, 0]; a[..., ...]; a[1.0]; a["x"]; a[::0]; a.reshape(5, -1); a.reshape(-1, -1)
a.transpose(0, 1); a.transpose(0, 0, 1); a.swapaxes(0, 3); a.squeeze(0); np.broadcast_to(a, (3, 4))
np.zeros(-1); np.zeros(2.5); np.zeros(2, "nonsense"); np.concatenate([]); np.concatenate([a, a[0]])
np.concatenate([a, a[:, :1]]); np.stack([a, a[:1]]); np.split(a, 3); np.asarray([[1], [1, 2]])
np.asarray(300, dtype=np.int8); bool(a); float(a); len(a[0, 0, 0, ...]); a.T.reshape(-1, copy=False)
a.T.view(np.uint8); np.pad(a, -1); np.pad(a, 1, "nonsense"); np.arange(0, 1, 0); np.linspace(0, 1, -1)
a.astype(np.int8, casting="safe"); hash(a); a.item(); range(a[0, 0, 0]); a[0] = a; a[0] = [1, 2]
a[0, 0, 0] = "text"; np.broadcast_to(a, (2, 2, 3, 4))[0] = 1; a.diagonal()[0] = 1
"""


def each(table):
    return pytest.mark.parametrize("source", table.strip().replace("\n", "; ").split("; "))


@each(CREATION + VIEWS.lstrip() + JOINING.lstrip())
def test_result_is_numpys(source):
    agree(evaluated(source), sample((2, 3, 4)))


@each(ASSIGNMENTS)
def test_assignment_is_numpys(source):
    agree(executed(source), sample((2, 3, 4)))


@each(MISTAKES)
def test_mistake_raises_numpys_exception(source):
    both_refuse(executed(source), sample((2, 3, 4)))


@each(VIEWS)
def test_shares_memory_where_numpy_does(source):
    host = sample((2, 3, 4))
    array = xp.asarray(host)
    expected, ours = evaluated(source)(np, host), evaluated(source)(xp, array)
    if isinstance(expected, tuple | list):
        expected, ours = expected[0], ours[0]
    assert xp.shares_memory(ours, array) == np.shares_memory(expected, host)


def test_large_fills():
    def program(np):
        a = np.ones((600, 500), dtype=np.int16)
        a[:, 1::2] = 2.5
        return a, np.full(200_000, 1j, dtype=np.complex64)

    agree(program)


def test_sliding_windows():
    host = sample((5, 6))
    expected = np.lib.stride_tricks.sliding_window_view(host, (2, 3))
    same(np.lib.stride_tricks.sliding_window_view(xp.asarray(host), (2, 3)), expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"])
def test_every_kind_of_host_array_uploads(dtype):
    host = sample((5, 6), fitted(dtype))
    frozen = host.copy()
    frozen.flags.writeable = False
    swapped = host.astype(host.dtype.newbyteorder())
    for given in (host, host[::-2, 1::2], np.asfortranarray(host), frozen, np.broadcast_to(host[0], (2, 6))):
        same(xp.asarray(given), given)
    same(xp.asarray(swapped), host)


def test_upload_and_download_copy():
    host = np.ones(3, np.float32)
    array = xp.asarray(host)
    host[0] = 5
    array.get()[1] = 6
    np.asarray(array)[2] = 7
    assert array.tolist() == [1, 1, 1]
    assert xp.asarray(array) is array


def test_copy_false_shares_host_memory_or_raises(device):
    host = np.zeros(1 << 22, np.float32)
    if "shared_memory" not in device.features:
        with pytest.raises(ValueError, match="copied"):
            xp.asarray(host, copy=False)
        return
    array = xp.asarray(host, copy=False)
    results = [array + 2, array.sum(), array.copy()]
    host[-1] = 1
    assert [float(each.ravel()[-1]) for each in (array, *results)] == [1, 2, 0, 0]
    array += 4
    assert host[-1] == 5


def test_access_restricts_kernels_only():
    host = np.ones(3, np.float32)
    readable, writable = xp.asarray(host, access="r"), xp.asarray(host, access="w")
    same([readable + 1, writable.copy(), writable[0]], [host + 1, host, host[0]])
    with pytest.raises(ValueError, match="access"):
        readable += 1
    with pytest.raises(ValueError, match="access"):
        xp.zeros(3, dtype=xp.float32) + writable[::-1]


@pytest.mark.parametrize(
    ("access", "use", "operation"),
    [
        ("r", "writes", lambda a: xp.add(a, a, out=a)),
        ("r", "writes", lambda a: xp.add.at(a, [0, 1], 1)),
        ("w", "reads", xp.sum),
        ("w", "reads", xp.cumsum),
    ],
)
def test_an_access_error_shows_nothing_of_our_kernels(access, use, operation):
    with pytest.raises(ValueError, match=f'^this operation .* {use} an array which has access="{access}"$'):
        operation(xp.asarray(np.ones(3, np.float32), access=access))


@pytest.mark.parametrize("align", [False, True])
def test_record_fields_are_read_and_written(align):
    dtype = np.dtype([("flag", "u1"), ("mass", fitted("f8")), ("cell", "i2", 3)], align=align)
    host = np.zeros(5, dtype)
    host["flag"], host["mass"], host["cell"] = sample(5, "u1"), sample(5), sample((5, 3), "i2")

    def program(np, records):
        records["mass"] *= records["flag"]
        records["cell"][:, 1] = -1
        records[0] = records[4]
        records[["flag"]][1:3] = (9,)
        return records["mass"] + 1, records[::2]["cell"], records[1:].copy()

    agree(program, host)


@pytest.mark.parametrize(
    "host",
    [np.float32(1.5), np.arange(3), np.zeros((0, 2), "f4"), sample((2, 3), "c8"), sample((40, 50), "i2")],
)
def test_text_is_numpys(host):
    array, host = xp.asarray(host), np.asarray(host)
    assert str(array) == str(host)
    expected = repr(host) if np.lib.NumpyVersion(np.__version__) >= "2.2.0" or host.size < 1000 else None
    assert expected is None or repr(array).split() == expected.replace("array", "CLArray").split()


def test_printing_downloads_only_what_it_shows():
    array = xp.zeros((1000, 1000), dtype=xp.float32)
    with cl.profile() as profile:
        repr(array)
    assert sum(record.nbytes for record in profile.records) < 100_000
    assert f"{xp.asarray(2.5):.2f}" == "2.50"


def test_one_element_is_a_snapshot():
    array = xp.asarray([1, 2, 3])
    with commands() as names:
        assert int(array[1]) == 2
    assert len(names) == 1
    first = array[0]
    array[0] = 9
    alias = first
    first += 1
    assert (int(alias), int(first), array.tolist()) == (1, 2, [9, 2, 3])


def test_inspection_describes_the_device(device):
    info = xp.__array_namespace_info__()
    assert info.default_device() is device and device in info.devices()
    assert info.default_dtypes()["real floating"] == xp.asarray(1.0).dtype == fitted("f8")
    assert ("float64" in info.dtypes(kind="real floating")) == ("fp64" in device.features)
    assert xp.zeros(1).__array_namespace__(api_version=xp.__array_api_version__) is xp


def test_float64_needs_a_device_that_has_it(device):
    with cl.use_device(device.restricted(without=["fp64"])):
        assert xp.zeros(2).dtype == xp.asarray([0.5]).dtype == xp.linspace(0, 1, 5).dtype == np.float32
        assert xp.asarray(np.ones(2), dtype=xp.float32).tolist() == [1, 1]
        for ask in (lambda: xp.zeros(2, dtype=xp.float64), lambda: xp.asarray(np.ones(2))):
            with pytest.raises(TypeError, match=r"float64.*fp64.*dtype=float32"):
                ask()


@pytest.mark.parametrize(
    "data", [["text"], [object()], np.zeros(1, "M8[s]"), np.ma.masked_array([1], [True])]
)
def test_data_that_no_device_holds_is_refused(data):
    with pytest.raises(TypeError):
        xp.asarray(data)


def test_two_devices_are_both_named(device):
    other = device.restricted(name="the other one")
    here, there = xp.ones(2, dtype=xp.float32), xp.ones(2, dtype=xp.float32, device=other)
    for source in ("a + b", "a[:] = b", "a += b", "np.concatenate([a, b])", "np.where(a > 0, a, b)"):
        with pytest.raises(ValueError, match="the other one") as caught:
            executed(source)(xp, here, there)
        assert device.name in str(caught.value)
    moved = there.to_device(device)
    assert moved.device is device and moved.tolist() == [1, 1]


def test_size_past_the_limit_gives_both_numbers(device):
    line = xp.zeros(1 << 20, dtype=xp.float32)
    for ask in (lambda: xp.empty(1 << 40, dtype=xp.float32), lambda: line[:, None] + line):
        with pytest.raises(MemoryError, match=f"{4 << 40:,}.*{device.max_allocation_size:,}"):
            ask()


WITHOUT_COMPILER = """
import sys
sys.modules["cl_compiler"] = None
import cl_array as xp, cl_core as cl
a = xp.concatenate([xp.arange(4), xp.ones(2, dtype=int)]).reshape(2, 3).T.copy()
a[0] = a[1, 1]
double = cl.Program("kernel void f(global long *a) { a[get_global_id(0)] *= 2; }").kernel("f")
double(a, global_size=a.size)
print(a.tolist())
for source in ("a + 1", "a.sum()", "a.astype('f4')", "xp.vectorize(abs)(a)", "xp.where(a, a, a)"):
    try:
        eval(source)
    except ImportError as error:
        print('pip install "cl-array[compiler]"' in str(error))
"""


def test_container_works_without_the_compiler():
    done = subprocess.run([sys.executable, "-c", WITHOUT_COMPILER], capture_output=True, text=True)
    assert (done.stderr, done.stdout.splitlines()) == ("", ["[[2, 2], [2, 2], [4, 2]]", *["True"] * 5])


def test_a_float_is_no_bound_of_a_slice_even_after_an_equal_int():
    array = xp.asarray([1, 2, 3])
    assert array[:2].tolist() == [1, 2]
    with pytest.raises(TypeError):
        array[:2.0]


def test_bytearray_does_not_take_wide_integers_for_bytes():
    a = xp.arange(3, dtype="i4")
    with pytest.raises(BufferError, match="tobytes"):
        bytearray(a)
    assert bytearray(a.astype("u1")) == b"\0\1\2"
    assert bytearray(np.zeros(a + 1, "u1")) == bytes(6)
