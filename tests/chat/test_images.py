"""The C reader of images under the sanitizers, on whole images, damaged ones and forged ones."""

import io
import random
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fiberloom.golden.methods.grades import Budget
from fiberloom.golden.methods.plan import AbsoluteShare, Method, Plan
from fiberloom.golden.methods.pricing import grade_layer
from fiberloom.host.image.file import ImageFile
from fiberloom.host.image.format import HEADER, LAYER, NETWORK, Contents
from fiberloom.host.image.matrix import add_matrix
from fiberloom.host.image.reader import data_crc
from fiberloom.host.image.sources import driver_sources
from fiberloom.host.image.writer import ImageWriter
from fiberloom.spec.config import Config
from fiberloom.spec.keep import Dense, Share, TopN

PLAIN, GRADED = Config(), Config(act_bits=16, units=("graded-weights",))
BASE, ROOM = 0x8010_0000, 0x1_0000
"""As in image_bench.c."""
BAD = "no image, or a damaged one"
COUNTS = [400, pytest.param(10_000, marks=pytest.mark.signoff)]
RELEASED = Path(__file__).parents[1] / "surface/samples/image.bin"


@pytest.fixture(scope="module")
def bench(sanitized, feed):
    @cache
    def command(build_hash):
        config = GRADED if build_hash == GRADED.hash else PLAIN
        return sanitized("image_bench.c", driver_sources(config))

    def run(images, build_hash=PLAIN.hash):
        return [line.split("|") for line in feed(command(build_hash), images)]

    return run


def layers_of_every_kind():
    """Between them they have each member of a layer's entry, and each kind of chain."""
    draw, file = np.random.default_rng(0), io.BytesIO()
    x, w = (draw.standard_normal(shape, np.float32) for shape in ((2, 16), (3, 16)))
    scored = Plan(keep=Share(50), method=Method(score="fisher"), factor=np.abs(x[0]))
    tuned = replace(
        scored,
        keep=AbsoluteShare(50, 0.5),
        method=Method.parse("fisher+s-pts+ls+permute"),
        order=draw.permutation(16),
        shift=x[1] / 4,
        output_scale=w[:, 0],
        output_bias=w[:, 1],
    )
    centred = Plan(keep=TopN(2, 4), method=Method.parse("d-pts-mean+var"))
    graded = grade_layer(x, w, Budget(4, "ladder"), Dense(), GRADED.act_bits)
    writer = ImageWriter(GRADED, BASE, file, io.BytesIO())
    for index, plan in enumerate((scored, tuned, centred, graded)):
        add_matrix(writer, f"layer {index}", w, w[:, 2], plan, x)
    writer.finish()
    return file.getvalue()


def toy_model():
    counts = {"vocabulary": 300, "context": 50, "tile": 4, "candidate_count": 64}
    places = {"decode": 256, "prefill": 512, "prefill_last": 768, "all_logits": 1024}
    places |= {"tokenizer": 1280, "tokenizer_bytes": 700, "candidates": 4096, "logits": 8192}
    network = NETWORK.encode(counts | places | {"sample_crc": 0x12345678})
    file = io.BytesIO(random.Random(0).randbytes(2048) + network)
    sizes = {"table": 2048, "file_bytes": 2048 + NETWORK.size, "memory_bytes": 12288}
    ImageFile(file, BASE).seal(PLAIN, {"contents": Contents.MODEL, **sizes})
    return file.getvalue()


IMAGES = {"version 1": RELEASED.read_bytes, "layers": layers_of_every_kind, "model": toy_model}


@pytest.fixture(scope="module", params=IMAGES)
def image(request):
    return IMAGES[request.param]()


@pytest.mark.parametrize("count", COUNTS)
def test_every_damaged_or_short_image_is_reported(bench, image, count, tmp_path):
    draw, images = random.Random(1), [image]
    for _ in range(count):
        at = draw.choice([draw.randrange(len(image)), draw.randrange(HEADER.size)])
        flipped = image[:at] + bytes([image[at] ^ 1 << draw.randrange(8)]) + image[at + 1 :]
        images.append(draw.choice([flipped, image[: min(at, len(image.rstrip(b"\0")) - 1)]]))
    whole, *others = bench(images, HEADER.decode(image)["build_hash"])
    assert whole[:2] == ["ok", "ok"] and all(BAD in verdicts for verdicts in others)
    for each, (opened, verified, _) in zip(images[:200], [whole, *others], strict=False):
        (path := tmp_path / "image.bin").write_bytes(each)
        agrees = data_crc(path) == HEADER.decode(image)["data_crc"]
        assert opened != "ok" or agrees == (verified == "ok")


def resealed(data, header):
    """With this header, and with checksums that suit whatever it says."""
    table, end = header["table"], header["file_bytes"]
    crcs = {"table_crc": data[table:end], "data_crc": data[HEADER.size : table]}
    header = header | {name: zlib.crc32(covered) for name, covered in crcs.items()}
    crc = zlib.crc32(HEADER.encode(header)[HEADER.offset("build_hash") :])
    return HEADER.encode({**header, "header_crc": crc}) + data[HEADER.size :]


@pytest.mark.parametrize("count", COUNTS)
def test_a_wrong_table_with_right_checksums_stays_in_bounds(bench, image, count):
    draw, header, images = random.Random(2), HEADER.decode(image), []
    entry = NETWORK if header["contents"] else LAYER
    edges = [0, 1, 3, 17, 256, len(image), ROOM - 256, ROOM, 2**31, 2**32 - 256, 2**64 - 256]
    edges += [header[name] for name in ("table", "memory_bytes", "x", "y")]
    for _ in range(count):
        at = header["table"] + entry.size * draw.randrange(header["layers"] or 1)
        members, table = dict(header), entry.decode(image[at:])
        parts = [(members, HEADER), (table, entry), (table, entry)]
        for values, layout in draw.choices(parts, k=draw.choice([1, 2])):
            name = draw.choice([name for name in values if isinstance(values[name], int)])
            value = draw.choice([*edges, values[name] + 1, values[name] * 2, values[name] - 256])
            values[name] = value % 256 ** layout.dtype[name].itemsize
        data = image[:at] + entry.encode(table) + image[at + entry.size :]
        images.append(resealed(data, members))
    assert {"ok", BAD} <= {opened for opened, *_ in bench(images, header["build_hash"])}


def test_no_byte_of_the_data_leads_the_driver_out_of_bounds(bench):
    """``fiberloom_verify`` would find these, but a program need not call it."""
    image = layers_of_every_kind()
    header = HEADER.decode(image)
    used = [at for at in range(HEADER.size, header["table"]) if any(image[at - 1 : at + 1])]
    images = [image[:at] + bytes([image[at] ^ 0x40]) + image[at + 1 :] for at in used]
    assert {"ok", BAD} == {opened for opened, *_ in bench(images, GRADED.hash)}


def test_the_crc_of_words_is_zlibs(bench):
    counts = [0, 1, 299, 300, 599, 600, 601, 899, 900, 901, 1234, ROOM // 4]
    files = [random.Random(count).randbytes(4 * count) for count in counts]
    assert [int(crc) for *_, crc in bench(files)] == [zlib.crc32(f, len(f)) for f in files]
