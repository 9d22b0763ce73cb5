"""The header and the table of a memory image, as data that the packer and C both follow.

An offset counts bytes from the start of the image, and is 0 for something that is absent. Version 2
added ``contents``, ``growth`` and ``twice_kept`` where version 1 has zeros: one reader serves both.
"""

from enum import IntEnum, IntFlag

from ...spec import layout
from ...spec.config import PAGE_BYTES, Config
from ...spec.corrections import GAIN_FRACTION_BITS, SCALE_FRACTION_BITS
from ...spec.names import DEFAULT_NAME
from ...spec.registers import TOKEN_SLOTS
from ..arena import ALIGNMENT
from .structure import Structure, enum_constants, render_structures

IMAGE_MAGIC = int.from_bytes(b"FLIM", "little")
IMAGE_VERSION = 2
NAME_BYTES = 64
MANIFEST_FORMAT = "fiberloom-image"


class Phase(IntFlag):
    """When a layer is meant to run."""

    PREFILL = 1
    DECODE = 2


class Contents(IntEnum):
    """What the table of an image holds."""

    LAYERS = 0
    MODEL = 1


HEADER = Structure(
    "header",
    "The start of an image.",
    {
        "magic": ("<u4", "The letters FLIM."),
        "version": ("<u4", "Version of this layout."),
        "header_crc": ("<u4", "CRC-32 of the rest of this header."),
        "build_hash": ("<u4", "The build that the image was packed for."),
        "base": ("<u8", "The engine's address of the image."),
        "file_bytes": ("<u8", "Size of the file. The work area follows it, and needs no loading."),
        "memory_bytes": ("<u8", "Size with the work area: whole pages."),
        "table": ("<u8", "Offset of the table, which ends the file: layers, or one network."),
        "layers": ("<u4", "Layers in the table."),
        "table_crc": ("<u4", "CRC-32 of the table."),
        "data_crc": ("<u4", "CRC-32 of all between this header and the table."),
        "contents": ("<u4", "A FIBERLOOM_CONTENTS_ value. Only layers use the rest."),
        "chain": ("<u8", "Work area: offset of the descriptors that are running."),
        "records": ("<u8", "Work area: offset of the token records."),
        "x": ("<u8", "Work area: offset of X."),
        "y": ("<u8", "Work area: offset of Y."),
    },
)

LAYER = Structure(
    "layer",
    "One matrix under one keep rule.",
    {
        "name": (f"S{NAME_BYTES}", "Ends with a zero."),
        "phases": ("u1", "The sum of the phases that it serves."),
        "growth": (
            "u1",
            "If not 0, the threshold is absolute: X's integers span shift_peak, doubled a multiple "
            "of this many times, and the threshold halves as often.",
        ),
        "twice_kept": (
            "<u2",
            "If not 0, each token's threshold keeps as near as it can to half this many inputs.",
        ),
        "tokens": ("<u4", "The most that one run takes, and the size of the sample."),
        "inputs": ("<u4", "Input channels."),
        "outputs": ("<u4", "Output channels."),
        "x_stride": ("<u4", "Bytes from one token of X to the next."),
        "y_stride": ("<u4", "Bytes from one token of Y to the next."),
        "y_crc": ("<u4", "CRC-32 of the golden model's Y for the sample."),
        "jobs": ("<u4", "Descriptors in the chain."),
        "chain": ("<u8", "Offset of the chain. As stored, it runs the sample."),
        "records": ("<u8", "Offset of the sample's token records."),
        "order": ("<u8", "Offset of uint16_t[inputs]: the model's channel at each position of X."),
        "shift": ("<u8", "Offset of float[inputs]: what the engine subtracts at each position."),
        "shift_peak": ("<f8", "The least that X's integers span: shift's peak, or a level."),
        "shift_unit": ("<f8", "The value of one step of the engine's shift and levels."),
        "w_scale": ("<u8", "Offset of float[outputs]: the value of one step of a weight."),
        "shift_bias": ("<u8", "Offset of float[outputs]: the product of shift and W."),
        "output_scale": ("<u8", "Offset of float[outputs]: the recipe's learned scale."),
        "output_bias": ("<u8", "Offset of float[outputs]: the recipe's learned bias."),
        "bias": ("<u8", "Offset of float[outputs]: the model's own bias."),
    },
)

NETWORK = Structure(
    "network",
    "A whole model.",
    {
        "name": (f"S{NAME_BYTES}", "Ends with a zero."),
        "vocabulary": ("<u4", "Tokens that have an embedding and a logit."),
        "context": ("<u4", "Tokens that the key-value cache holds."),
        "tile": ("<u4", "The most tokens that one chain of a prompt takes."),
        "candidate_count": ("<u4", "The best logits that a token leaves."),
        "decode": ("<u8", "Offset of the chain that takes a new token and leaves candidates."),
        "prefill": ("<u8", "Offset of the chain that takes a tile of a prompt."),
        "prefill_last": ("<u8", "Offset of the chain that takes its last tile, with candidates."),
        "all_logits": ("<u8", "Offset of the chain that then writes every logit."),
        "candidates": ("<u8", "Work area: offset of the candidates, the best first."),
        "logits": ("<u8", "Work area: offset of float[vocabulary]."),
        "tokenizer": ("<u8", "Offset of the tokenizer's tables."),
        "tokenizer_bytes": ("<u8", "Their size."),
        "sample_token": ("<u4", "A prompt of one token, for a check."),
        "sample_crc": ("<u4", "CRC-32 of the golden model's candidates after it."),
    },
)


def render_format(config: Config) -> str:
    """The C header of the above, and of what else the driver lays out for this build."""
    constants = {
        "image_magic": IMAGE_MAGIC,
        "image_version": IMAGE_VERSION,
        **enum_constants(Phase, Contents),
        "token_slots": TOKEN_SLOTS,
        "page_bytes": PAGE_BYTES,
        "alignment": ALIGNMENT,
        "record_stride": layout.token_stride(config),
        "gain_one": 1 << GAIN_FRACTION_BITS,
        "scale_one": 1 << SCALE_FRACTION_BITS,
    }
    sizes = {"activation": config.act_bits, "weight": config.weight_bits}
    sizes["sum"] = 8 * config.sum_bytes
    members = {name: (layout.TOKEN[name].str, "") for name in layout.TOKEN.names or ()}
    record = Structure("record", "One token's corrections.", members)
    types = ["", *(f"typedef int{bits}_t {DEFAULT_NAME}_{name};" for name, bits in sizes.items())]
    structures = HEADER, LAYER, NETWORK, record
    return render_structures("format", "Layout of a memory image.", constants, structures, types)
