"""Damaged array files and packed activations."""

import bz2
import gzip
import io
import json
import lzma
import os
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse

from fiberloom.api.operands import load_operands
from fiberloom.base.errors import InputError
from fiberloom.golden.formats.packed_activations import pack_activations, unpack_activations
from fiberloom.host.files import dense
from fiberloom.host.files.layer import CAPTURE_KEY
from fiberloom.host.files.sparse import read_operand
from fiberloom.spec.config import CODES, Config

A = np.array([[1, 0, 2, 0], [0, 0, 3, 4]], np.int8)
LAYER = {"x": A.astype(np.float32), "w": A, "w_scale": np.ones(2, np.float32)}
TWO_FOUR = {"x": A, "values": A[:, 2:].copy(), "indices": np.uint8([[0, 2], [1, 3]])}
GROUPED = {
    **{"x": A, "x_scale": np.float32([[1], [2]]), "x_zero_point": np.int8([1])},
    **{"weight_packed": np.int32([[1], [2]]), "weight_shape": np.array([2, 4])},
    **{"weight_scale": np.ones((2, 2)), "weight_zero_point": np.ones((2, 2), np.int8)},
    **{"weight_g_idx": np.array([0, 1, 1, 0]), "bias": np.ones(2), "mask": A != 0},
}
BITMASK = {
    "x": A,
    "compressed": A[:, 2:],
    "bitmask": np.uint8([[5], [12]]),
    "shape": np.array([2, 4]),
}
MATRIX = b"%%MatrixMarket matrix array real general\n1 2\n3\n4\n"


def saved(save, *arguments, **members):
    save(file := io.BytesIO(), *arguments, **members)
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    """With no date in it, so that a seed always gives the same bytes."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, array in members.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), saved(np.save, array), method)
    return file.getvalue()


def npy(header):
    data = header.encode()
    return b"\x93NUMPY\x01\x00" + len(data).to_bytes(2, "little") + data + bytes(64)


def scipy_members(form):
    return dict(np.load(io.BytesIO(saved(scipy.sparse.save_npz, form(A)))))


@pytest.fixture
def read(tmp_path):
    """``read(reader, data)``; without a reader, as ``simulate`` takes a capture file."""

    def run(reader, data):
        (path := tmp_path / "sample").write_bytes(data)
        return reader(path) if reader else load_operands(path, None, Config())

    return run


SAMPLES = {
    "npy": (read_operand, saved(np.save, A)),
    "npz": (None, zipped(LAYER)),
    "stored npz": (None, zipped(TWO_FOUR, zipfile.ZIP_STORED)),
    "safetensors": (None, safetensors.numpy.save(LAYER, {CAPTURE_KEY: "1"})),
    "gzip": (read_operand, gzip.compress(MATRIX, mtime=0)),
    "bzip2": (read_operand, bz2.compress(MATRIX)),
    "xz": (read_operand, lzma.compress(MATRIX)),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_damaged_bytes_give_an_array_or_a_message(fuzz, mutate_bytes, read, sample):
    reader, data = SAMPLES[sample]
    assert read(reader, data)
    fuzz(lambda case: read(reader, case), lambda rng: mutate_bytes(rng, data))


def test_any_npy_header_gives_an_array_or_a_message(fuzz, mutate_text, read):
    header = '{"descr": "<i2", "fortran_order": False, "shape": (2, 0, 3)}'
    assert read(read_operand, npy(header))
    fuzz(lambda case: read(read_operand, npy(case)), lambda rng: mutate_text(rng, header))


def test_any_safetensors_header_gives_an_array_or_a_message(fuzz, mutate_text, read):
    kinds = "BOOL U8 I16 F16 BF16 F32 C64 U64 F64 F8_E4M3 F8_E8M0 F4".split()

    def draw(rng):
        shape = rng.choice([[8], [2, 2], [2], [], [2, 1, 4], [1] * 70])
        text = json.dumps(
            {"a": {"dtype": rng.choice(kinds), "shape": shape, "data_offsets": [0, 8]}}
        )
        header = (mutate_text(rng, text) if rng.random() < 0.4 else text).encode()
        return len(header).to_bytes(8, "little") + header + rng.randbytes(8)

    fuzz(lambda case: read(read_operand, case), draw)


def with_one_odd_array(rng, members):
    array = members[name := rng.choice(sorted(members))]
    kind = rng.choice("? i1 u1 u4 >i4 i8 u8 f2 f8 c8 S3 U1 M8[s] V2 V3 i1,i1".split())
    odd = [None, np.zeros(array.shape, kind), array[None], array.ravel()[1:], array.ravel()[:0]]
    odd += [array.ravel()[0], array.T, np.array(rng.choice(["csr", "csc", "coo", "dia", "lil"]))]
    if array.dtype.kind in "iuf":
        changed = array.astype(np.int64)
        changed.flat[rng.randrange(array.size)] = rng.choice([-1, 0, 3, 9, 2**31 - 1, 2**62])
        odd += 3 * [changed, array.astype(rng.choice(["u1", "u8", ">i2", "f2", "f8", "?"]))]
    members = {**members, name: rng.choice(odd)}
    return {name: array for name, array in members.items() if array is not None}


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_any_scipy_archive_gives_a_matrix_or_a_message(fuzz, read, form):
    members = scipy_members(getattr(scipy.sparse, f"{form}_array"))
    assert np.array_equal(read(read_operand, zipped(members)).entries.to_numpy(), A)

    def parse(case):
        entries = read(read_operand, zipped(case)).entries
        assert ((0 <= entries.coordinates.T) & (entries.coordinates.T < entries.shape)).all()

    fuzz(parse, lambda rng: with_one_odd_array(rng, members))


@pytest.mark.parametrize(
    "members", [LAYER, TWO_FOUR, GROUPED, BITMASK], ids=["capture", "2:4", "groups", "bitmask"]
)
def test_any_layer_archive_gives_operands_or_a_message(fuzz, read, members):
    assert read(None, zipped(members)).shape == (2, 4, 2)
    fuzz(lambda case: read(None, zipped(case)), lambda rng: with_one_odd_array(rng, members))


def test_a_small_file_takes_little_memory(bounded, read, monkeypatch):
    tall = scipy_members(scipy.sparse.dia_array) | {"shape": np.array([2**31 - 1, 4])}
    assert len(bounded(lambda: read(read_operand, zipped(tall))).entries.values) == 4
    monkeypatch.setattr(dense, "MAX_ARRAY_BYTES", 1000)
    for data, message in (
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "damaged"),
        (zipped({"a": A}, zipfile.ZIP_BZIP2), "numpy does not write"),
        (zipped({name: np.zeros(600, np.int8) for name in "xw"}), "pass the limit of 1,000"),
    ):
        assert message in str(bounded(lambda data=data: read(read_operand, data)))


@pytest.mark.parametrize("kind", ["V2", "S3"])
def test_a_scipy_archive_must_hold_numbers(read, kind):
    members = scipy_members(scipy.sparse.dia_array) | {"data": np.zeros((3, 4), kind)}
    with pytest.raises(InputError, match=r"not real numbers|does not support"):
        read(read_operand, zipped(members))


def test_a_matrix_may_come_down_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, MATRIX)
    os.close(writer)
    with open(reader):
        assert read_operand(f"/dev/fd/{reader}").entries.values.tolist() == [3, 4]


@pytest.mark.parametrize("storage", ["structured", "bitmask", "compressed"])
def test_damaged_activations_unpack_or_are_refused(fuzz, mutate_bytes, storage):
    x = np.tile(A, (2, 6))

    def draw(rng):
        config = Config(n=2, m=4, metadata=rng.choice(CODES), act_bits=rng.choice([8, 16]))
        segments, payload = pack_activations(x, config, storage, 3)
        segments[rng.randrange(3)] ^= rng.choice([0, 0, 0, 1, 1 << 31])
        return segments, mutate_bytes(rng, payload), x.shape, config, storage, 3

    def parse(case):
        assert unpack_activations(*case).shape == x.shape

    fuzz(parse, draw)
