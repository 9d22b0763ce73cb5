"""One chain for every token: look a row up by its id, and append it at the position.

The row waits in the scratchpad between the two jobs. Their descriptors never change.
"""

from typing import Any

import cocotb
import numpy as np

from fiberloom.spec.indexing import Index, Indexed, Limits, Term
from fiberloom.spec.registers import REGISTERS, Fault
from fiberloom.spec.scratchpad import SCRATCHPAD_BASE
from fiberloom.spec.vector import Array, VectorJob
from fiberloom.verif.benches.common import CONFIG, Engine, real_layer, reset

DESIGN = CONFIG
ROWS, WIDTH = 5, 24
FIRST, SECOND, TABLE, CACHE = 0x100, 0x200, 0x1000, 0x2000
ON_CHIP = Array(SCRATCHPAD_BASE)


async def load(dut: Any) -> tuple[Engine, np.ndarray]:
    engine = Engine(dut)
    await reset(dut)
    table = real_layer(ROWS, WIDTH)[0].astype("<f4")
    look_up = Indexed(
        VectorJob(elements=WIDTH, x=Array(TABLE), y=ON_CHIP),
        [Term("x_address", Index.TOKEN, stride=4 * WIDTH)],
        Limits(last_position=2, last_id=ROWS - 1),
    )
    append = Indexed(
        VectorJob(elements=WIDTH, x=ON_CHIP, y=Array(CACHE)),
        [Term("y_address", Index.POSITION, stride=4 * WIDTH)],
    )
    engine.memory.write(TABLE, table.tobytes())
    engine.memory.write(FIRST, look_up.encode(CONFIG, SECOND))
    engine.memory.write(SECOND, append.encode(CONFIG))
    return engine, table


async def step(engine: Engine, position: int, token: int) -> Fault:
    await engine.registers.write_dword(REGISTERS["position"].offset, position)
    await engine.registers.write_dword(REGISTERS["token_ids"].offset, token)
    return await engine.run_chain(FIRST)


@cocotb.test(timeout_time=200, timeout_unit="us")
async def each_token_lands_at_its_position(dut: Any) -> None:
    engine, table = await load(dut)
    tokens = [4, 0, 3]
    for position, token in enumerate(tokens):
        assert await step(engine, position, token) == Fault.NONE
    np.testing.assert_array_equal(engine.array(CACHE, 3 * WIDTH, "<f4"), table[tokens].ravel())


@cocotb.test(timeout_time=200, timeout_unit="us")
async def a_limit_ends_the_chain_and_the_next_token_is_right(dut: Any) -> None:
    engine, table = await load(dut)
    before = engine.memory.read(CACHE, 0x1000)
    assert await step(engine, position=0, token=ROWS) == Fault.TOKEN
    assert await step(engine, position=3, token=1) == Fault.CONTEXT
    assert engine.memory.read(CACHE, 0x1000) == before

    assert await step(engine, position=0, token=1) == Fault.NONE
    np.testing.assert_array_equal(engine.array(CACHE, WIDTH, "<f4"), table[1])
