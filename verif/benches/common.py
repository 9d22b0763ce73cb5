"""What the benches share: a small build, real operands, and ways to drive pins."""

import logging
from typing import Any

import numpy as np
from amaranth.lib import wiring
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam

from fiberloom.golden.quantise import quantise
from fiberloom.host.files import bundled
from fiberloom.spec.algebra import NARROW_ENTRY, SEGMENT
from fiberloom.spec.config import Config
from fiberloom.spec.descriptor import DESCRIPTOR_BYTES
from fiberloom.spec.registers import REGISTERS, Fault

# Eight weights fill a beat, so a numpy array of 16 k channels or 8 k outputs needs no padding.
CONFIG = Config(
    n=4,
    m=8,
    pes=8,
    bus_bits=64,
    units=("corrections", "sparse-weights", "algebra", "graded-weights", "transformer"),
    accumulator_depth=64,
    weight_depth=64,
    scratchpad_bytes=4096,
)


def real_layer(tokens: int, inputs: int, outputs: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A corner of a layer of SmolLM2 in int8: X ``[tokens, inputs]``, W ``[outputs, inputs]``."""
    x, w = bundled.load()
    return quantise(x[-tokens:], 8)[0][:, :inputs], quantise(w[:outputs], 8)[0][:, :inputs]


def largest(x: np.ndarray, n: int, m: int) -> np.ndarray:
    """True at the ``n`` largest magnitudes of each ``m`` channels. The lower index wins a tie."""
    order = np.argsort(-np.abs(x.astype(int)).reshape(-1, m), kind="stable")
    return (order.argsort() < n).reshape(x.shape)


def compressed(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each row starts, and the (coordinate, value) of each non-zero: CSR."""
    segments = np.cumsum([0, *np.count_nonzero(matrix, axis=1)]).astype(SEGMENT)
    rows, columns = np.nonzero(matrix)
    return segments, np.array([*zip(columns, matrix[rows, columns], strict=True)], NARROW_ENTRY)


async def reset(dut: Any) -> None:
    Clock(dut.clk, 10, "ns").start()
    dut.rst.value = 1
    await ClockCycles(dut.clk, 4)
    dut.rst.value = 0


async def reset_block(dut: Any, block: wiring.Component, **inputs: int) -> None:
    """Resets one block of the engine, with these ``inputs`` and the others at their defaults."""
    for path, member, _ in block.signature.flatten(block):
        name = "_".join(map(str, path))
        if member.flow == wiring.In and hasattr(dut, name):  # A port of no bits has no pin.
            dut[name].value = inputs.pop(name, member.init or 0)
    assert not inputs, "the block has no such inputs"
    await reset(dut)


def fields(pin: Any, port: Any) -> Any:
    """The struct on the ``payload`` pin of a block's ``port``, by field."""
    return port.payload.shape().from_bits(int(pin.value))


def bits(port: Any, **values: Any) -> int:
    """The struct with these ``values``, as the ``payload`` pin of a block's ``port`` takes it."""
    return port.payload.shape().const(values).as_bits()


class Engine:
    """An AXI4-Lite master on the registers, and 64 KiB of RAM on the AXI4 port."""

    def __init__(self, dut: Any) -> None:
        self.dut = dut
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)  # Hides each burst.
        self.registers = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk, dut.rst)
        self.memory = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=1 << 16)
        self.memory.write(0, b"\xa5" * self.memory.size)

    async def run(self, descriptor: bytes) -> None:
        """Runs one job, whose descriptor goes to the end of the memory."""
        address = self.memory.size - DESCRIPTOR_BYTES
        self.memory.write(address, descriptor)
        assert await self.run_chain(address) == Fault.NONE

    async def run_chain(self, address: int) -> Fault:
        """Runs the chain that starts at ``address``, and gives the fault that it ends with."""
        await self.registers.write_qword(REGISTERS["descriptor"].offset, address)
        await self.registers.write_dword(REGISTERS["irq_enable"].offset, 1)
        await self.registers.write_dword(REGISTERS["control"].offset, 1)
        await RisingEdge(self.dut.irq)
        status = await self.registers.read_dword(REGISTERS["status"].offset)
        return Fault(REGISTERS["status"]["fault"].of(status))

    async def counter(self, name: str) -> int:
        return await self.registers.read_qword(REGISTERS[name].offset)

    def array(self, address: int, count: int, kind: Any) -> np.ndarray:
        return np.frombuffer(self.memory.read(address, count * np.dtype(kind).itemsize), kind)
