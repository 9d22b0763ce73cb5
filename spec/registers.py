"""The AXI4-Lite register map, as data that the RTL, the drivers and the docs all walk."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from .config import CODES, NO_CODE, UNITS, Config, log2

REGISTER_MAP_VERSION = 1
ADDRESS_BITS = 12
TOKEN_SLOTS = 16
"""The most tokens that one chain of a model takes."""
IDENTITY = int.from_bytes(b"FLOM", "big")


class Fault(IntEnum):
    """Why a chain of jobs ended."""

    NONE = 0
    ABORTED = 1
    DESCRIPTOR = 2
    METADATA = 3
    READ_WINDOW = 4
    WRITE_WINDOW = 5
    READ_RESPONSE = 6
    WRITE_RESPONSE = 7
    OVERFULL = 8
    CONTEXT = 9
    TOKEN = 10


FAULT_MEANINGS = {
    Fault.NONE: "every job finished",
    Fault.ABORTED: "the host aborted the job; the address is its descriptor's",
    Fault.DESCRIPTOR: "the descriptor is invalid, or asks for more than this build has",
    Fault.METADATA: (
        "packed data is invalid; the address is where decoding stopped or, for weights, "
        "that of their rows or directory"
    ),
    Fault.READ_WINDOW: "a read would have left the address window",
    Fault.WRITE_WINDOW: "a write would have left the address window",
    Fault.READ_RESPONSE: "the memory answered a read with an error; the address is the burst's",
    Fault.WRITE_RESPONSE: "the memory answered a write with an error; the address is the burst's",
    Fault.OVERFULL: "the result does not fit the room given; the address is the descriptor's",
    Fault.CONTEXT: "the tokens pass the end of the context, or are more than the chain takes",
    Fault.TOKEN: "a token's id is past the end of the vocabulary",
}


@dataclass(frozen=True)
class Bits:
    """A named run of bits in a register."""

    name: str
    low: int
    width: int
    doc: str

    def of(self, word: int) -> int:
        return word >> self.low & (1 << self.width) - 1


@dataclass(frozen=True)
class Register:
    """A 32-bit register, or several words of one, the lowest first."""

    name: str
    offset: int
    access: Literal["read", "write", "read-write", "write-1-to-clear"]
    doc: str
    fields: tuple[Bits, ...] = ()
    words: int = 1
    unit: str | None = None
    """The optional unit that brings it. In a build without that unit it reads as zero."""

    def __getitem__(self, name: str) -> Bits:
        return {field.name: field for field in self.fields}[name]

    def pack(self, **values: int) -> int:
        """The register's value. A value that would spill into the next field is an error."""
        for name, value in values.items():
            width = self[name].width
            if not 0 <= value < 1 << width:
                raise ValueError(f"{value} does not fit the {width} bits of {self.name}.{name}")
        return sum(value << self[name].low for name, value in values.items())


COUNTERS = {
    "cycles": "From the start command to the last write response.",
    "macs": "Multiplies that went into a result.",
    "bytes_read": "Read beats × the bus width, descriptors included.",
    "bytes_written": "Write beats × the bus width.",
    "stall_activations": "Cycles in which the lanes had no survivor to work on.",
    "stall_weights": "Cycles in which a survivor waited for its weights.",
    "stall_output": "Cycles in which the lanes gave way to, or waited for, the drain.",
    "stall_hazard": "Cycles in which the lanes waited for a sum to come round.",
    "lane_rows": "Cycles in which the lanes multiplied: a row of weights, and a sum in each lane.",
    "drained_rows": "Rows of sums taken from the lanes.",
    "scored": "Activations that passed the walker, and the selector if the build has one.",
    "survivors": "Entries that left the survivor queue.",
    "decoded": "Values and pieces of metadata of packed X that the decoder took.",
}
"""The meaning of each 64-bit counter. A start command zeroes them all."""

_LOCKED = "Writes are ignored while a chain runs."

_MAP = (
    Register("identity", 0x00, "read", f"Always 0x{IDENTITY:08X}."),
    Register("version", 0x04, "read", "Version of this register map."),
    Register("build_hash", 0x08, "read", "Hash of the build's configuration."),
    Register(
        "build_shape",
        0x0C,
        "read",
        "Pattern and size.",
        (
            Bits("n", 0, 6, "N."),
            Bits("m", 6, 6, "M."),
            Bits("pes", 12, 9, "Multipliers."),
            Bits("act_bits", 21, 5, "Width of an activation."),
            Bits("weight_bits", 26, 5, "Width of a weight."),
        ),
    ),
    Register(
        "build_bus",
        0x10,
        "read",
        "The AXI4 port.",
        (
            Bits("beat_bytes", 0, 7, "Bytes in a beat."),
            Bits("addr_bits", 7, 7, "Address width."),
            Bits("max_burst", 14, 9, "Beats in the longest burst."),
            Bits("max_reads", 23, 9, "Read bursts in flight."),
        ),
    ),
    Register(
        "build_features",
        0x14,
        "read",
        "Options and buffer sizes.",
        (
            Bits("dense_only", 0, 1, "The build has no sparsity logic."),
            Bits("metadata", 1, 2, "0 bitmask, 1 index, 2 enumerative, 3 none."),
            Bits("units", 3, 3, "From the lowest bit: corrections, sparse-weights, algebra."),
            Bits("sums_only", 6, 1, "The build has no requantiser."),
            Bits("accumulator_depth", 16, 4, "Base-2 logarithm of the sums in a lane."),
            Bits("weight_depth", 20, 4, "Base-2 logarithm of the words in the weight ring."),
            Bits("activation_depth", 24, 4, "Base-2 logarithm of the chunks read ahead."),
            Bits("survivor_depth", 28, 4, "Base-2 logarithm of the survivor queue's length."),
        ),
    ),
    Register("max_inputs", 0x18, "read", "Input channels of the deepest layer."),
    Register("max_outputs", 0x1C, "read", "Output channels of the widest layer."),
    Register(
        "control",
        0x20,
        "write",
        "Commands. Reads as zero.",
        (
            Bits("start", 0, 1, "Runs the chain at `descriptor`. Ignored while a chain runs."),
            Bits("abort", 1, 1, "Ends the chain once the bursts in flight have finished."),
        ),
    ),
    Register(
        "status",
        0x24,
        "read",
        "State of the engine.",
        (
            Bits("busy", 0, 1, "A chain runs, or the accumulators are being cleared after reset."),
            Bits("start_ignored", 1, 1, "A start command came while this chain ran."),
            Bits("fault", 8, 4, "Why the last chain ended."),
        ),
    ),
    Register(
        "irq_enable",
        0x28,
        "read-write",
        "Zero after reset.",
        (Bits("done", 0, 1, "Lets `irq_status` drive the `irq` pin."),),
    ),
    Register(
        "irq_status",
        0x2C,
        "write-1-to-clear",
        "A start command clears it too.",
        (Bits("done", 0, 1, "The chain has ended, with or without a fault."),),
    ),
    Register(
        "descriptor",
        0x30,
        "read-write",
        "Address of the chain's first descriptor. The low 7 bits read as zero.",
        words=2,
    ),
    Register("fault_address", 0x38, "read", "The address that goes with the fault.", words=2),
    Register(
        "window_first",
        0x40,
        "read-write",
        "Lowest address the engine may touch; its low 12 bits are zeros. Zero after reset. "
        + _LOCKED,
        words=2,
    ),
    Register(
        "window_last",
        0x48,
        "read-write",
        "Highest address the engine may touch; its low 12 bits are ones. All ones after reset. "
        + _LOCKED,
        words=2,
    ),
    Register("jobs_done", 0x50, "read", "Jobs of this chain that finished. Wraps at 65,536."),
    Register(
        "build_units", 0x54, "read", "More units. From the lowest bit: graded-weights, transformer."
    ),
    Register(
        "position",
        0x58,
        "read-write",
        f"Tokens that the key-value cache holds already. {_LOCKED}",
        unit="transformer",
    ),
    Register(
        "last_token",
        0x5C,
        "read-write",
        f"Tokens that the chain takes, less one. {_LOCKED}",
        unit="transformer",
    ),
    Register(
        "saturations",
        0x60,
        "read",
        "Values that vector jobs of this chain clipped to a format's range. Stops at 2^32 − 1.",
        unit="transformer",
    ),
    *(
        Register(name, 0x80 + 8 * index, "read", doc, words=2)
        for index, (name, doc) in enumerate(COUNTERS.items())
    ),
    Register(
        "token_ids",
        0x100,
        "write",
        f"A word for each token's id. Reads as zero. {_LOCKED}",
        words=TOKEN_SLOTS,
        unit="transformer",
    ),
)

REGISTERS = {register.name: register for register in _MAP}


def build_registers(config: Config) -> dict[str, int]:
    """The values of the registers that only describe the build."""
    depths = ("accumulator_depth", "weight_depth", "activation_depth", "survivor_depth")
    units = sum(1 << bit for bit, unit in enumerate(UNITS) if unit in config.units)
    later_units, first_units = divmod(units, 1 << REGISTERS["build_features"]["units"].width)

    def copied(name: str) -> int:
        register = REGISTERS[name]
        return register.pack(**{bits.name: getattr(config, bits.name) for bits in register.fields})

    return {
        "identity": IDENTITY,
        "version": REGISTER_MAP_VERSION,
        "build_hash": config.hash,
        "build_shape": copied("build_shape"),
        "build_bus": copied("build_bus"),
        "build_features": REGISTERS["build_features"].pack(
            dense_only=config.dense_only,
            metadata=(*CODES, NO_CODE).index(config.metadata),
            sums_only=config.sums_only,
            units=first_units,
            **{name: log2(getattr(config, name)) for name in depths},
        ),
        "max_inputs": config.max_inputs,
        "max_outputs": config.max_outputs,
        "build_units": later_units,
    }
