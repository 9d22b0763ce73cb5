"""Vector jobs: the softmax of rows of real activations in three passes, and each row's best."""

from typing import Any

import cocotb
import numpy as np

from fiberloom.spec.vector import Array, Function, PeakOf, TotalOf, VectorJob, YFormat
from fiberloom.verif.benches.common import CONFIG, Engine, real_layer, reset

DESIGN = CONFIG
ROWS, ELEMENTS = 3, 50
X, Y = Array(0x1000, row_stride=4 * ELEMENTS), Array(0x2000, row_stride=4 * ELEMENTS)


async def run(engine: Engine, **fields: Any) -> None:
    await engine.run(VectorJob(**{"rows": ROWS, "elements": ELEMENTS, **fields}).encode(CONFIG))


@cocotb.test(timeout_time=100, timeout_unit="us")
async def a_softmax_in_base_two(dut: Any) -> None:
    engine = Engine(dut)
    await reset(dut)
    x = (real_layer(ROWS, ELEMENTS)[0] / 4).astype("<f4")
    engine.memory.write(X.address, x.tobytes())

    each, total = Array(0x3000, row_stride=4, per_row=True), Array(0x3100, row_stride=4)
    await run(engine, x=X, peak=each, peak_of=PeakOf.VALUE)
    powers = {"function": Function.EXP2, "total": total, "total_of": TotalOf.RESULTS}
    await run(engine, x=X, bias=each, offset=-1.0, y=Y, **powers)
    await run(engine, elements=1, x=total, function=Function.RECIPROCAL, y=total)
    await run(engine, x=Y, row_scale=total, y=Y)

    found = engine.array(Y.address, x.size, "<f4").reshape(x.shape)
    np.testing.assert_allclose(found, 2**x / (2**x).sum(axis=1, keepdims=True), rtol=1e-4)
    assert await engine.counter("saturations") == 0


@cocotb.test(timeout_time=100, timeout_unit="us")
async def the_best_of_each_row(dut: Any) -> None:
    engine = Engine(dut)
    await reset(dut)
    x = real_layer(ROWS, ELEMENTS)[0].astype("<f4")
    engine.memory.write(X.address, x.tobytes())

    best = Array(0x2000, row_stride=4 * 8)
    await run(engine, x=X, y=best, y_format=YFormat.CANDIDATES, candidates=4)

    found = engine.array(best.address, 4 * ROWS, [("value", "<f4"), ("index", "<u4")])
    np.testing.assert_array_equal(found["index"], np.argsort(-x, kind="stable")[:, :4].ravel())
    np.testing.assert_array_equal(found["value"], -np.sort(-x)[:, :4].ravel())
