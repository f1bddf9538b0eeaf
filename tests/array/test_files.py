"""Files that cl_array writes are NumPy's, and it reads NumPy's."""

import io

import numpy as np
import pytest

import cl_array as xp
from array_checks import same, sample

HOST = sample((3, 4))


@pytest.fixture(autouse=True)
def explicit_transfers_only(device):
    with xp.strict_transfers():
        yield


@pytest.mark.parametrize("module", [xp, np])
@pytest.mark.parametrize("host", [HOST, HOST[0, 0, ...], np.zeros(2, [("x", "i2"), ("y", "f4", 2)])])
def test_an_array_is_saved_and_loaded(tmp_path, module, host):
    module.save(tmp_path / "é", xp.asarray(host))
    np.testing.assert_array_equal(np.load(tmp_path / "é.npy"), host, strict=True)
    for mode in (None, "r"):
        same(xp.load(tmp_path / "é.npy", mode), host)


@pytest.mark.parametrize("save", [xp.savez, xp.savez_compressed, np.savez])
def test_an_archive_has_arrays_and_keeps_text_on_the_host(tmp_path, save):
    save(tmp_path / "run.npz", xp.asarray(HOST), steps=3, title="café", swapped=HOST.astype(">f4"))
    with xp.load(tmp_path / "run.npz") as archive:
        assert sorted(archive) == sorted(archive.files) == ["arr_0", "steps", "swapped", "title"]
        same([archive["arr_0"], archive["steps"], archive["swapped"]], [HOST, 3, HOST])
        assert archive["title"] == "café" and "other" not in archive


def test_loading_never_rounds_and_never_pretends_to_write_through(tmp_path, device):
    np.save(path := tmp_path / "third.npy", [1 / 3])
    if "fp64" in device.features:
        assert xp.load(path).item() == 1 / 3
    else:
        with pytest.raises(TypeError, match="fp64"):
            xp.load(path)
    with pytest.raises(ValueError, match="cannot reach a file"):
        xp.load(path, mmap_mode="r+")


def test_text_and_raw_files_make_a_round_trip(tmp_path):
    a, path = xp.asarray(HOST), tmp_path / "values"
    xp.savetxt(path, (a[0], a[1]), delimiter=",", header="température")
    same(xp.loadtxt(path, delimiter=",", unpack=True), np.loadtxt(path, delimiter=",", encoding="utf-8").T)
    same(xp.loadtxt(path, np.float32, delimiter=","), HOST[:2])
    a.T.tofile(path)
    same(xp.fromfile(path, np.float32), HOST.T.ravel())


@pytest.mark.parametrize("read", [xp.loadtxt, xp.genfromtxt])
@pytest.mark.parametrize("text", ["1,2\n3,4\n", "\ufeff1,2\r\n3,4\r\n", "\ufeff# é\r\n1,2\r\n\r\n3,4"])
def test_a_file_from_a_spreadsheet_reads_like_a_clean_one(tmp_path, read, text):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    for source in (path, io.BytesIO(text.encode())):
        same(read(source, delimiter=","), np.array([[1.0, 2], [3, 4]]))


def test_columns_of_text_stay_on_the_host():
    kinds = [("name", "U4"), ("size", "i4")]
    names, sizes = xp.loadtxt(["ab 1", "cd 2"], dtype=kinds, unpack=True)
    assert names.tolist() == ["ab", "cd"]
    same(sizes, np.int32([1, 2]))


def test_another_byte_order_is_read_but_never_written_as_the_native_one(device):
    swapped = np.array([1, 2], ">i4")
    for read in (xp.frombuffer(swapped.tobytes(), ">i4"), xp.asarray(swapped, swapped.dtype)):
        assert read.tolist() == [1, 2]
    for make in (
        lambda: read.astype(">i4"),
        lambda: xp.zeros(2, [("size", ">u2")]),
        lambda: xp.array([1], ">f4"),
    ):
        with pytest.raises(TypeError, match="byte order"):
            make()


def test_a_write_through_frombuffer_is_never_lost(device):
    a = xp.frombuffer(buffer := bytearray(4), np.uint8)
    if "shared_memory" in device.features:
        a += 1
        assert buffer == b"\1" * 4
    else:
        with pytest.raises(ValueError, match="read-only"):
            a += 1


def test_a_file_keeps_fortran_order(tmp_path):
    xp.save(tmp_path / "a.npy", xp.ones((2, 3), "f4").T)
    assert xp.isfortran(xp.load(tmp_path / "a.npy"))
