"""The C reader of images under the sanitizers, on whole images, damaged ones and forged ones."""

import io
import random
import zlib

import numpy as np
import pytest

from fiberloom.api.build import Build
from fiberloom.api.pack import pack
from fiberloom.host.image.file import ImageFile
from fiberloom.host.image.format import HEADER, LAYER, NETWORK, Contents
from fiberloom.host.image.reader import data_crc
from fiberloom.host.image.sources import driver_sources
from fiberloom.spec.config import Config

CONFIG = Config()
BASE, ROOM = 0x1000, 0x1_0000
"""As in image_bench.c."""
BAD = "no image, or a damaged one"
COUNTS = [600, pytest.param(50_000, marks=pytest.mark.signoff)]


@pytest.fixture(scope="module")
def bench(sanitized, feed):
    command = sanitized("image_bench.c", driver_sources(CONFIG))
    return lambda images: [line.split("|") for line in feed(command, images)]


def sealed(data, **members):
    file = io.BytesIO(data)
    ImageFile(file, BASE).seal(CONFIG, members)
    return file.getvalue()


@pytest.fixture(scope="module", params=["layers", "model"])
def image(request, tmp_path_factory):
    if request.param == "layers":
        folder, draw = tmp_path_factory.mktemp("packed"), np.random.default_rng(0)
        x, w = draw.normal(size=(3, 20)), draw.normal(size=(9, 20))
        pack(x, w, base=BASE, out=folder, build=Build(CONFIG))
        return (folder / "image.bin").read_bytes()
    counts = {"vocabulary": 300, "context": 50, "tile": 4, "candidate_count": 64}
    places = {"decode": 256, "prefill": 512, "prefill_last": 768, "all_logits": 1024}
    places |= {"tokenizer": 1280, "tokenizer_bytes": 700, "candidates": 4096, "logits": 8192}
    data = random.Random(0).randbytes(2048) + NETWORK.encode(
        counts | places | {"sample_crc": 0x12345678}
    )
    sizes = {"table": 2048, "file_bytes": len(data), "memory_bytes": 12288}
    return sealed(data, contents=Contents.MODEL, **sizes)


@pytest.mark.parametrize("count", COUNTS)
def test_every_damaged_or_short_image_is_reported(bench, image, count, tmp_path):
    draw, images = random.Random(1), [image]
    for _ in range(count):
        at = draw.choice([draw.randrange(len(image)), draw.randrange(HEADER.size)])
        flipped = image[:at] + bytes([image[at] ^ 1 << draw.randrange(8)]) + image[at + 1 :]
        images.append(draw.choice([flipped, image[: min(at, len(image.rstrip(b"\0")) - 1)]]))
    whole, *others = bench(images)
    assert whole[:2] == ["ok", "ok"] and all(BAD in verdicts for verdicts in others)
    for each, (opened, verified, _) in zip(images[:200], [whole, *others], strict=False):
        (path := tmp_path / "image.bin").write_bytes(each)
        agrees = data_crc(path) == HEADER.decode(image)["data_crc"]
        assert opened != "ok" or agrees == (verified == "ok")


@pytest.mark.parametrize("count", COUNTS)
def test_a_wrong_table_with_right_checksums_stays_in_bounds(bench, image, count):
    draw, header, images = random.Random(2), HEADER.decode(image), []
    header = {name: value for name, value in header.items() if not name.endswith("crc")}
    entry = NETWORK if header["contents"] else LAYER
    edges = [0, 1, 3, 17, 256, len(image), ROOM - 256, ROOM, 2**31, 2**32 - 256, 2**64 - 256]
    for _ in range(count):
        members, table = dict(header), entry.decode(image[header["table"] :])
        for values, layout in draw.choices(
            [(members, HEADER), (table, entry), (table, entry)], k=2
        ):
            name = draw.choice([name for name in values if isinstance(values[name], int)])
            value = draw.choice([*edges, values[name] + 1, values[name] * 2])
            values[name] = value % 256 ** layout.dtype[name].itemsize
        data = sealed(image[: header["table"]] + entry.encode(table), **header)
        members |= {name: HEADER.decode(data)[name] for name in ("table_crc", "data_crc")}
        crc = zlib.crc32(HEADER.encode(members)[HEADER.offset("build_hash") :])
        images.append(HEADER.encode({**members, "header_crc": crc}) + data[HEADER.size :])
    assert {"ok", BAD} <= {opened for opened, *_ in bench(images)}


def test_the_crc_of_words_is_zlibs(bench):
    counts = [0, 1, 299, 300, 599, 600, 601, 899, 900, 901, 1234, ROOM // 4]
    files = [random.Random(count).randbytes(4 * count) for count in counts]
    assert [int(crc) for *_, crc in bench(files)] == [zlib.crc32(f, len(f)) for f in files]
