"""cocotb tests of the public driver and scoreboard. ``test_async_driver.py`` runs them."""

from dataclasses import replace

import cocotb
import numpy as np
import pytest
import scipy.sparse
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Event
from cocotbext.axi import AxiBus, AxiSlave

from fiberloom.api.device import Dense, TopN
from fiberloom.api.errors import InputError
from fiberloom.api.testbench import (
    AsyncDriver,
    BenchError,
    Corrections,
    Ranks,
    Requantise,
    Scoreboard,
    quantise_graded,
)
from fiberloom.verif.benches.common import CONFIG, real_layer
from fiberloom.verif.testbench.runtime.memory import DirtyMemory

DESIGN = CONFIG
X, W = real_layer(2, 9, 3)
ROOM = {"memory_base": 0x4000, "memory_bytes": 0x4000}


async def started(dut, build=CONFIG, **options):
    Clock(dut.clk, 10, "ns").start()
    driver = AsyncDriver(dut, build, **options)
    await driver.start()
    return driver


class Memory(DirtyMemory):
    """A model of the user's own, whose calls are coroutines. The engine reaches it as ``far``."""

    def __init__(self, dut, far):
        super().__init__(range(0x4000, 0x8000))
        AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, target=far(self))


@cocotb.test()
async def tasks_share_one_driver_for_every_kind_of_job(dut):
    board = Scoreboard(await started(dut))
    stage = Requantise(bias=np.arange(3), scale=np.full(3, 5), shift=np.full(3, 8), relu=True)
    options = {"corrections": Corrections(token_mean=True), "requantise": stage}
    jobs = [
        board.linear(X, W, keep=TopN(2, 4), weight_format="compressed", **options),
        board.compress(X, TopN(4, 8)),
        board.einsum("ij,kj->ik", scipy.sparse.csr_array(X * (X > 0)), W),
    ]
    *_, product = [await task for task in [cocotb.start_soon(job) for job in jobs]]
    assert board.checked == 3
    assert product.y.tolist() == ((X * (X > 0)).astype(int) @ W.T).tolist()


@cocotb.test()
async def graded_weights_take_a_grading(dut):
    board, (matrix, _) = Scoreboard(driver := await started(dut)), quantise_graded(W)
    rule = {"keep": Dense(), "grading": Ranks((6, 4, 2, 1), 8)}
    checked = await board.linear(X, matrix, **rule)
    run = await driver.linear(X, await driver.load_weights(matrix), **rule)
    board.check_linear(run.y, X, matrix, **rule)
    assert run.y.tolist() == checked.y.tolist()
    with pytest.raises(BenchError):
        board.check_linear(run.y, X, matrix, keep=Dense(), grading=Ranks((8, 8, 8, 8), 8))


@cocotb.test()
async def a_wrong_result_names_its_first_wrong_element(dut):
    class Flipping:
        """Spoils the lowest bit of the fifth sum."""

        def __init__(self, memory):
            self.memory, self.read = memory, memory.read

        async def write(self, address, data):
            await self.memory.write(address, bytes([data[0] ^ (address % 256 == 32)]) + data[1:])

    board = Scoreboard(await started(dut, memory=Memory(dut, Flipping), **ROOM))
    right = int(X[1].astype(int) @ W[1])
    message = rf"y at token 1, output 1: the RTL gave {right ^ 1}, and {right} .*\(1 of 6 "
    with pytest.raises(BenchError, match=message):
        await board.linear(X, W, keep=Dense())
    with pytest.raises(BenchError, match="y at token 0, output 0: the RTL gave 0"):
        board.check_linear(np.zeros((2, 3), int), X, W, keep=Dense())
    board.check_linear(X.astype(int) @ W.T, X, W, keep=Dense())
    assert board.checked == 1


@cocotb.test()
@cocotb.parametrize(interrupt=["irq", None])
async def a_hung_engine_times_out(dut, interrupt):
    class Silent:
        def __init__(self, memory):
            pass

        async def read(self, address, size):
            await Event().wait()

    memory = Memory(dut, Silent)
    driver = await started(dut, memory=memory, **ROOM, interrupt=interrupt, patience=60)
    with pytest.raises(BenchError, match="timed out: the engine has done no work in 60 cycles"):
        await Scoreboard(driver).linear(X, W, keep=Dense())


@cocotb.test()
async def a_job_that_takes_too_long_is_aborted_and_the_next_is_right(dut):
    board = Scoreboard(await started(dut, max_cycles=400))
    with pytest.raises(BenchError, match="timed out: the chain has not ended in 400 cycles"):
        await board.linear(*real_layer(8, 64, 8), keep=Dense())
    await ClockCycles(dut.clk, 100)
    await board.linear(X[:1], W, keep=Dense())
    assert board.checked == 1


@cocotb.test()
async def a_reset_in_the_middle_of_a_job_leaves_the_driver_usable(dut):
    driver = await started(dut, latency=20)
    board = Scoreboard(driver)
    job = cocotb.start_soon(board.linear(X, W, keep=Dense()))
    await dut.m_axi_arvalid.rising_edge
    await ClockCycles(dut.clk, 5)
    job.cancel()
    await driver.start()
    await board.linear(X, W, keep=TopN(1, 2))
    assert board.checked == 1


@cocotb.test()
async def mistakes_are_named(dut):
    for options, message in (
        ({"registers": "ctrl"}, "fiberloom has no signal ctrl_awaddr"),
        ({"clock": "aclk"}, "fiberloom has no signal aclk"),
        ({"memory": object()}, "needs memory_base and memory_bytes"),
        ({"memory_base": 1 << 32}, "beyond 32-bit addresses"),
    ):
        with pytest.raises(ValueError, match=message):
            AsyncDriver(dut, CONFIG, **options)
    board = Scoreboard(AsyncDriver(dut, CONFIG))
    with pytest.raises(InputError, match="has not started"):
        await board.linear(X, W, keep=Dense())
    with pytest.raises(InputError, match="operand 2 must hold whole numbers that fit 8 bits"):
        await board.einsum("i,i->", [1, 2], [1, 200])
    with pytest.raises(BenchError, match="holds another build: build_hash reads"):
        await started(dut, replace(CONFIG, pes=4))
