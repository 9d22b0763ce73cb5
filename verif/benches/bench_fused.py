"""A fused job: MTTKRP, ``ijk,jr,kr->ir``, with dense factors and a dense result."""

from typing import Any

import cocotb
import numpy as np

from fiberloom.spec.algebra import SEGMENT, Fibers, Target
from fiberloom.spec.fused import STEP_ENTRY, DenseResult, Form, FusedJob, Rows
from fiberloom.verif.benches.common import CONFIG, Engine, largest, real_layer, reset

DESIGN = CONFIG
SLICES, SIDE, RANK = 3, 4, 16  # Sixteen weights fill a word, so the rows need no padding.


@cocotb.test(timeout_time=100, timeout_unit="us")
async def each_step_multiplies_two_rows_across_the_lanes(dut: Any) -> None:
    engine = Engine(dut)
    await reset(dut)

    x, w = real_layer(SLICES, SIDE * SIDE, 2 * SIDE)
    tensor = (x * largest(x, 2, 8)).reshape(SLICES, SIDE, SIDE)
    c, d = w[:SIDE, :RANK], w[SIDE:, :RANK]

    # The leader has a fiber for each i, and a step for each non-zero that names its two rows.
    i, j, k = np.nonzero(tensor)
    steps = np.zeros(len(i), STEP_ENTRY)
    steps["left"], steps["right"], steps["value"] = j, k, tensor[i, j, k]
    engine.memory.write(0x1000, np.searchsorted(i, range(SLICES + 1)).astype(SEGMENT).tobytes())
    engine.memory.write(0x1400, steps.tobytes())
    engine.memory.write(0x2000, c.astype(np.int8).tobytes())
    engine.memory.write(0x2400, d.astype(np.int8).tobytes())
    job = FusedJob(
        form=Form.ROWS,
        target=Target.MATCH,
        leader=Fibers(segments=0x1000, entries=0x1400, count=SLICES, capacity=len(i), wide=True),
        listed=True,
        left=Rows(address=0x2000, count=SIDE),
        right=Rows(address=0x2400, count=SIDE),
        result=DenseResult(address=0x3000, capacity=SLICES * RANK, wide=False),
        last_coordinate=RANK - 1,
    )
    await engine.run(job.encode(CONFIG))

    expected = np.einsum("ijk,jr,kr->ir", tensor, c, d, dtype=int)
    np.testing.assert_array_equal(engine.array(0x3000, SLICES * RANK, "<i4"), expected.ravel())
    assert await engine.counter("bytes_written") == 4 * expected.size  # and no intermediate
