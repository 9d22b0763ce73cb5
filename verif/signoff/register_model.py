"""Random reads and writes of the register map, against a model of what an idle engine holds."""

from ...spec.config import PAGE_BYTES
from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.registers import ADDRESS_BITS, REGISTERS, build_registers
from .case import expect, require
from .cases import draw_case
from .faults import bench_of
from .rig import Rig

_ACCESSES = 150


def exercise_registers(rig: Rig) -> list[str]:
    """Gives the coverage bins reached."""
    bench, draw, read = bench_of(rig), rig.draw, rig.controller.read
    for name, value in build_registers(rig.config).items():
        expect(read(name), value, name)
    _check_masking(rig)
    bench.wait(100)

    top = (1 << rig.config.addr_bits) - 1
    writable = {"descriptor": top & -DESCRIPTOR_BYTES, "irq_enable": 1}
    writable |= dict.fromkeys(("window_first", "window_last"), top & -PAGE_BYTES)
    writable |= dict.fromkeys(("position", "last_token"), 0xFFFFFFFF * rig.config.has_transformer)
    words, masks, hits = {}, {}, ["registers: masked interrupt"]
    for name, register in REGISTERS.items():
        for index in range(register.words):
            words[register.offset + 4 * index] = read(name) >> 32 * index & 0xFFFFFFFF
            masks[register.offset + 4 * index] = writable.get(name, 0) >> 32 * index
    for _ in range(_ACCESSES):
        offset = draw.among(draw.choice(list(words)), draw.choice([o for o in masks if masks[o]]))
        if draw.chance(0.3):  # one address bit away, where a sloppy decoder would answer too
            offset ^= 1 << draw.randrange(2, ADDRESS_BITS)
        if draw.chance(0.5):
            value, strobes = draw.getrandbits(32), draw.getrandbits(4)
            if offset == REGISTERS["control"].offset and strobes & 1:
                value &= ~REGISTERS["control"].pack(start=1)
            bench.write_register(offset + draw.randrange(4), value, strobes)
            mask = masks.get(offset, 0) & sum(0xFF << 8 * i for i in range(4) if strobes >> i & 1)
            words[offset] = words.get(offset, 0) & ~mask | value & mask
            masks.setdefault(offset, 0)
            hits += ["registers: partial strobes"] * (mask != 0 and strobes != 0xF)
        expect(bench.read_register(offset), words.get(offset, 0), f"the word at {offset:#x}")
        hits += ["registers: unmapped"] * (offset > max(r.offset for r in REGISTERS.values()) + 4)
    for offset, value in words.items():
        expect(bench.read_register(offset), value, f"the word at {offset:#x}")
    rig.controller.write("irq_enable", 1)
    return hits


def _check_masking(rig: Rig) -> None:
    rig.load(draw_case(rig, "tiny"))
    cycles = rig.rehearse().counters["cycles"]
    rig.controller.write("irq_enable", 0)
    rig.start()
    require(REGISTERS["status"]["busy"].of(rig.controller.read("status")), "it is not busy")
    require(not rig.device.wait(4 * cycles + 500), "a masked interrupt is high")
    rig.controller.write("irq_status", 0)
    expect(rig.controller.read("irq_status"), 1, "irq_status")
    rig.controller.write("irq_enable", 1)
    rig.check_exact(rig.finish())
    require(not rig.device.wait(4), "the interrupt is high after it was cleared")
