"""The scratchpad and the descriptors that are read ahead and indexed, under linear jobs."""

from dataclasses import replace

import numpy as np
import pytest

from fiberloom.base.errors import InputError
from fiberloom.golden.formats.dense import pack_activations
from fiberloom.golden.layer import linear
from fiberloom.host.controller import FaultError
from fiberloom.host.jobs import add_layer, add_y
from fiberloom.host.program import Program
from fiberloom.spec import layout
from fiberloom.spec.config import Config, log2
from fiberloom.spec.indexing import Index, Indexed, Indices, Limits, Term
from fiberloom.spec.job import LinearJob, Operand, Tiling
from fiberloom.spec.keep import Dense
from fiberloom.spec.registers import Fault
from fiberloom.spec.requantise import Requantise
from fiberloom.spec.scratchpad import RESERVED, scratchpad

RNG = np.random.default_rng(0)
X, W = RNG.integers(-100, 100, (6, 40)), RNG.integers(-100, 100, (100, 40))
SHRINK = Requantise(bias=np.arange(40), scale=np.full(40, 3), shift=np.full(40, 10))
LIMITS = Limits(last_position=99, last_token=3, last_id=2)


@pytest.fixture
def driver(open_driver):
    return open_driver("small-transformer", stall=0.2)


def test_layers_hand_their_results_on_through_the_scratchpad(driver):
    config, matrices = driver.config, [np.roll(W[:40], shift) for shift in range(5)]
    size = len(X) * layout.x_stride(config, 40)
    program, rows, expected = Program(config), X, X
    for index, w in enumerate(matrices):
        y = add_y(program, len(X), 40, True, "y")
        if index < 4:
            y = replace(y, buffer=program.on_chip("y", size, index % 2 * size))
        weights = driver.load_weights(w)
        rows = add_layer(program, rows, weights, keep=Dense(), requantise=SHRINK, into=(y, 0)).y
        expected = linear(expected, w, keep=Dense(), act_bits=config.act_bits, requantise=SHRINK)
    counters, [result] = driver.run(program, rows.buffer)
    assert expected.any() and np.array_equal(rows.unpack(result), expected)
    assert counters.bytes_written < 2 * size


class Counting:
    """Tokens from row ``id`` of X on, times the first ``END + 1`` rows of W."""

    def __init__(self, driver):
        self.driver, config = driver, driver.config
        weights, program = driver.load_weights(W), Program(config)
        x = program.constant("x", pack_activations(X, config))
        self.y = add_y(program, 4, len(W), False, "y")
        lane_bits = log2(config.pes)
        terms = [
            Term("x_address", Index.TOKEN, layout.x_stride(config, 40)),
            Term("tail_last_token", Index.LAST_TOKEN),
            Term("tail_last_lane", Index.END, bits=lane_bits),
            Term("tail_last_slot", Index.END, shift=lane_bits, bits=2),
            Term("last_strip", Index.END, shift=lane_bits + 2),
            Term("y_address", Index.TOKEN + 5, -8),
        ]

        def job(at):
            return LinearJob(
                x=Operand(tokens=1, inputs=40, address=at(x)),
                keep=Dense(),
                tiling=Tiling(4, 4),
                outputs=1,
                y_outputs=len(W),
                weights=weights.descriptor_fields(at)
                | {"w_stride": layout.w_stride(config, len(W))},
                y_address=at(self.y.buffer),
            )

        program.add(job)
        program.add(lambda at: Indexed(job(at), terms, LIMITS))
        program.add(lambda at: Indexed(job(at), terms[:1], LIMITS))
        self.linked = driver.install(program)
        self.prefix = self.linked.descriptor + 128

    def is_exact(self, position=41, ids=(1, 7, 7)):
        self.driver.write(self.y.buffer, bytes(self.y.buffer.size))
        self.driver.execute(self.linked, Indices(position, ids))
        expected, outputs = np.zeros((4, len(W)), int), position + len(ids)
        expected[: len(ids), :outputs] = X[ids[0] :][: len(ids)] @ W[:outputs].T
        return np.array_equal(self.y.unpack(self.driver.read(self.y.buffer)), expected)

    def fault(self, position=0, ids=(0,), linked=None):
        with pytest.raises(FaultError) as caught:
            self.driver.execute(linked or self.linked, Indices(position, ids))
        return caught.value.fault, caught.value.address, self.driver.controller.read("jobs_done")


@pytest.fixture
def counting(driver):
    return Counting(driver)


def test_one_chain_serves_every_position_and_count_of_tokens(counting):
    counting.driver.controller.set_indices(Indices(0, [9] * 16))
    for position, ids in [(0, [0]), (7, [2]), (7, [1, 0]), (31, [0] * 4), (99, [2]), (96, [2] * 4)]:
        assert counting.is_exact(position, ids)


def test_the_engine_makes_the_descriptor_that_the_definition_gives(counting):
    driver, indices = counting.driver, Indices(50, [2, 0, 0])
    assert counting.is_exact(50, indices.token_ids)
    indexed = driver.read(counting.y.buffer)
    driver.write(counting.y.buffer, bytes(len(indexed)))
    resolved = counting.linked.jobs[1].resolve(driver.config, indices)
    driver.device.write_memory(counting.linked.descriptor, resolved)
    driver.execute(counting.linked)
    assert driver.read(counting.y.buffer) == indexed


@pytest.mark.parametrize(
    ("position", "ids", "fault"),
    [
        (100, [0], Fault.CONTEXT),
        (98, [0] * 3, Fault.CONTEXT),
        (2**32 - 1, [0] * 2, Fault.CONTEXT),
        (0, [0] * 5, Fault.CONTEXT),
        (0, [3], Fault.TOKEN),
        (0, [2**31], Fault.TOKEN),
    ],
)
def test_a_limit_ends_the_chain_before_its_job(counting, position, ids, fault):
    assert counting.fault(position, ids) == (fault, counting.prefix, 1)
    assert counting.is_exact()


@pytest.mark.parametrize(
    ("offset", "value"),
    [(3, 1), (4, 14), (7, 1), (12, 16), (24, 32), (25, 3), (25, 32), (26, 32), (27, 64), (130, 7)],
)
def test_an_invalid_prefix_is_a_descriptor_fault(counting, offset, value):
    device, address = counting.driver.device, counting.prefix + offset
    sound = device.read_memory(address, 1)
    device.write_memory(address, bytes([value]))
    assert counting.fault() == (Fault.DESCRIPTOR, counting.prefix, 1)
    device.write_memory(address, sound)
    assert counting.is_exact()


def test_a_next_job_outside_the_window_lets_the_job_before_it_finish(counting):
    linked, driver = counting.linked, counting.driver
    outside = linked.window.stop + 4096 & -4096
    driver.device.write_memory(linked.descriptor, linked.jobs[0].encode(driver.config, outside))
    assert counting.fault() == (Fault.READ_WINDOW, outside, 1)


@pytest.mark.parametrize("field", ["x", "y"])
def test_an_address_beside_the_scratchpad_is_outside_every_window(counting, field):
    driver, job = counting.driver, counting.linked.jobs[0]
    for address in (RESERVED.start, scratchpad(driver.config).stop):
        moved = {"x": {"x": replace(job.x, address=address)}, "y": {"y_address": address}}[field]
        descriptor = replace(job, **moved).encode(driver.config)
        driver.device.write_memory(counting.linked.descriptor, descriptor)
        fault = Fault.READ_WINDOW if field == "x" else Fault.WRITE_WINDOW
        everywhere = replace(counting.linked, window=range(1 << 32))
        assert counting.fault(linked=everywhere) == (fault, address, 0)


def test_an_abort_at_any_moment_leaves_nothing_read_ahead(counting):
    controller, linked, endings = counting.driver.controller, counting.linked, set()
    whole = counting.driver.execute(linked, Indices(3, [2])).cycles
    for cycles in range(0, whole + 200, whole // 100):
        controller.set_indices(Indices(3, [2]))
        controller.start(linked.descriptor, linked.window)
        counting.driver.device.wait(cycles)
        controller.abort()
        try:
            controller.finish()
        except FaultError as error:
            assert error.fault == Fault.ABORTED
        endings.add(controller.read("jobs_done"))
        assert counting.is_exact(5, [1])
    assert endings == {0, 1, 2, 3}


def test_the_indices_hold_still_while_a_chain_runs(counting):
    controller, linked = counting.driver.controller, counting.linked
    controller.set_indices(Indices(3, [2]))
    controller.start(linked.descriptor, linked.window)
    controller.set_indices(Indices(1000, [1000, 0]))
    controller.finish()
    assert (controller.read("position"), controller.read("last_token")) == (3, 0)


def test_a_job_that_is_read_ahead_waits_for_no_memory(open_driver):
    def cycles_of_a_second_job(latency):
        driver = open_driver("small-transformer", latency=latency)
        config, cycles = driver.config, []
        weights = driver.load_weights(W)
        for jobs in (1, 2):
            program = Program(config)
            for _ in range(jobs):
                add_layer(program, X, weights, keep=Dense())
            cycles.append(driver.run(program)[0].cycles)
        return cycles[0] - (cycles[1] - cycles[0])

    assert cycles_of_a_second_job(200) > 150


def test_no_buffer_is_placed_at_a_reserved_address():
    program = Program(Config(units=("transformer",)))
    program.variable("y", 8192)
    assert program.link(RESERVED.start - 8192).window.stop == RESERVED.start
    for base in (RESERVED.start - 4096, RESERVED.start):
        with pytest.raises(InputError, match="needs at least 8,192 bytes"):
            program.link(base)


def test_what_cannot_be_encoded_is_refused():
    job = LinearJob(
        x=Operand(tokens=1, inputs=8, address=0), keep=Dense(), tiling=Tiling(1, 1), y_address=0
    )
    config = Config(units=("transformer",))
    with pytest.raises(InputError, match="needs --with transformer"):
        Indexed(job, []).encode(Config())
    with pytest.raises(InputError, match="at most 13 terms"):
        Indexed(job, [Term("x_address", Index.END)] * 14).encode(config)
    with pytest.raises(InputError, match="1 to 16 tokens"):
        Indices(0, [])
    with pytest.raises(InputError, match="which has 32,768"):
        Program(config).on_chip("h", 1024, 32000)
