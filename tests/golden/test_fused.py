import numpy as np
import pytest

from fiberloom.golden.formats.entries import Entries
from fiberloom.golden.formats.fused import Steps, bucket, pack_rows, pack_steps
from fiberloom.golden.fused import fused
from fiberloom.spec.algebra import Target
from fiberloom.spec.config import Config


def sparse(seed, *shape, density=0.4):
    rng = np.random.default_rng(seed)
    return rng.integers(-128, 128, shape) * (rng.random(shape) < density)


@pytest.mark.parametrize(
    ("target", "output"), [(Target.MATCH, "ir"), (Target.STEP, "ij"), (Target.FIBER, "i")]
)
def test_a_job_equals_numpy(target, output):
    sample, a, b = sparse(0, 5, 7), sparse(1, 5, 9), sparse(2, 7, 9)
    for left, factor in ((Entries.of(a), a), (None, np.ones_like(a))):
        found = fused(Steps.of(Entries.of(sample)), left, Entries.of(b), target)
        wanted = Entries.of(np.atleast_2d(np.einsum(f"ij,ir,jr->{output}", sample, factor, b)))
        assert found.coordinates.tolist() == wanted.coordinates.tolist()
        assert found.values.tolist() == wanted.values.tolist()


def test_each_entry_lies_in_the_bucket_that_its_coordinate_names():
    matrix = sparse(3, 12, 300, density=np.linspace(0, 1, 12)[:, None] ** 4)
    buckets, numbers = bucket(Entries.of(matrix))
    masks = (numbers ^ numbers + 1) >> 1
    columns = np.arange(300)
    named = numbers[:, None] & (columns | ~masks[:, None])
    assert np.array_equal(buckets.to_numpy()[named, columns], matrix)
    assert len(buckets.values) == np.count_nonzero(matrix)
    assert buckets.shape[0] <= 4 * len(buckets.values) + 2 * len(matrix)


def test_steps_and_rows_have_the_documented_bytes():
    one = {"fiber": 1, "coordinate": 2, "left": 3, "right": 4, "value": -1}
    segments, entries = pack_steps(Steps(fibers=2, **{k: np.array([v]) for k, v in one.items()}))
    assert segments.hex() == "000000000000000001000000"
    assert entries.hex() == "040000000200000003000000ffffffff"
    assert pack_rows(Config(weight_bits=16), np.array([[1, -2]])) == b"\1\0\xfe\xff" + bytes(28)
