"""The header and the layer table of a memory image, as data that the packer and C both follow.

Both are little-endian and have no padding. An offset counts bytes from the start of the image,
and is 0 for something that is absent.
"""

from enum import IntFlag

from ...spec import layout
from ...spec.config import PAGE_BYTES, Config
from ...spec.corrections import GAIN_FRACTION_BITS, SCALE_FRACTION_BITS
from ...spec.names import DEFAULT_NAME
from ..arena import ALIGNMENT
from .structure import Structure, enum_constants, render_structures

IMAGE_MAGIC = int.from_bytes(b"FLIM", "little")
IMAGE_VERSION = 1
NAME_BYTES = 64


class Phase(IntFlag):
    """When a layer is meant to run."""

    PREFILL = 1
    DECODE = 2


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
        "table": ("<u8", "Offset of the table of layers, which ends the file."),
        "layers": ("<u4", "Entries in the table."),
        "table_crc": ("<u4", "CRC-32 of the table."),
        "data_crc": ("<u4", "CRC-32 of all between this header and the table."),
        "reserved": ("<u4", "Zero."),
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
        "phases": ("<u4", "The sum of the phases that it serves."),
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


def render_format(config: Config) -> str:
    """The C header of the above, and of what else the driver lays out for this build."""
    constants = {
        "image_magic": IMAGE_MAGIC,
        "image_version": IMAGE_VERSION,
        **enum_constants(Phase),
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
    structures = HEADER, LAYER, record
    return render_structures("format", "Layout of a memory image.", constants, structures, types)
