"""What the bus and the host can do to a running chain, and how each must end.

A fault takes a rig with a case loaded and the ending of its rehearsal, and gives the new ending.
"""

from collections.abc import Callable

import numpy as np

from ...base.errors import CheckError
from ...host.controller import Controller
from ...spec.config import PAGE_BYTES
from ...spec.registers import REGISTERS, Fault
from ..sim.accesses import Kind
from ..sim.compiled import CompiledDevice
from .case import expect, require
from .functional import cross
from .guard import guard
from .rig import Ending, Rig

Injection = Callable[[Rig, Ending], Ending | None]
"""Gives None if the chain was reset, and so never ended."""

_RESPONSES = {"slverr": 2, "decerr": 3}
_SHORT_PATIENCE = 3000
_LONGEST_PAUSE = 5000


def bench_of(rig: Rig) -> CompiledDevice:
    assert isinstance(rig.bench, CompiledDevice), "only `compiled` injects faults"
    return rig.bench


def _run_a_while(rig: Rig, rehearsal: Ending, laps: int = 1) -> bool:
    """Starts the chain, and stops the clock in a random cycle. True if the chain has ended."""
    draw, cycles = rig.draw, laps * rehearsal.counters["cycles"]
    rig.start()
    moment = draw.among(draw.randint(0, cycles), cycles - draw.scale(cycles))
    rig.case.spared = rig.device.wait(moment)
    return rig.case.spared


def _spared(rig: Rig, ending: Ending) -> Ending:
    rig.check_exact(ending)
    rig.case.spared = True
    return ending


def _error_response(rig: Rig, rehearsal: Ending, kind: Kind) -> Ending:
    """A read beat or a write burst fails. Read-ahead varies, so the last may never come."""

    def answers(accesses: np.ndarray) -> np.ndarray:
        bursts = accesses[accesses["kind"] == kind]
        beats = (bursts["bytes"] // rig.config.beat_bytes).astype(int)
        return np.repeat(bursts["address"], beats if kind == Kind.READ else 1)

    bench, writes = bench_of(rig), kind == Kind.WRITE
    after = rig.draw.count(0, len(answers(rehearsal.accesses)) - 1)
    response = rig.draw.choice(list(_RESPONSES))
    bench.fail_once(writes, after, _RESPONSES[response])
    rig.start()
    ending = rig.finish()
    bench.fail_once(writes, 0, 0)
    if after >= len(addresses := answers(ending.accesses)):
        return _spared(rig, ending)
    fault = Fault.WRITE_RESPONSE if writes else Fault.READ_RESPONSE
    expect((ending.fault, ending.address), (fault, int(addresses[after])), "the fault")
    rig.check_own_addresses(ending.accesses)
    rig.case.hits.append(cross("error response", kind.name, response))
    return ending


def read_error(rig: Rig, rehearsal: Ending) -> Ending:
    return _error_response(rig, rehearsal, Kind.READ)


def write_error(rig: Rig, rehearsal: Ending) -> Ending:
    return _error_response(rig, rehearsal, Kind.WRITE)


def aborted_or_exact(rig: Rig) -> Ending:
    """Checks that the chain was aborted or, if the abort came too late, that it is exact."""
    ending = rig.finish()
    if ending.fault == Fault.ABORTED:
        require(ending.address in rig.descriptors, f"the abort names {ending.address:#x}")
        rig.check_own_addresses(ending.accesses)
    else:
        rig.check_exact(ending)
    return ending


def pause(rig: Rig, rehearsal: Ending) -> Ending:
    """Pauses the memory, at most for long enough to fill every queue. The result must be exact."""
    _run_a_while(rig, rehearsal)
    bench_of(rig).pause_memory()
    rig.device.wait(rig.draw.scale(_LONGEST_PAUSE))
    bench_of(rig).pause_memory(False)
    rig.check_exact(ending := rig.finish())
    return ending


def _time_out(rig: Rig, rehearsal: Ending) -> bool:
    """Silences the memory. False if the chain needed no more of it."""
    _run_a_while(rig, rehearsal)
    bench_of(rig).pause_memory()
    if rig.device.wait(_SHORT_PATIENCE):
        rig.case.spared = True
        return False
    try:
        rig.controller.finish(_SHORT_PATIENCE)
    except CheckError as error:
        require("timed out" in str(error), str(error))
        return True
    raise CheckError("the chain ended while its memory was silent")


def silence(rig: Rig, rehearsal: Ending) -> Ending:
    timed_out = _time_out(rig, rehearsal)
    bench_of(rig).pause_memory(False)
    ending = aborted_or_exact(rig)
    expect(ending.fault, Fault.ABORTED if timed_out else Fault.NONE, "the fault")
    return ending


def silence_and_reset(rig: Rig, rehearsal: Ending) -> None:
    _time_out(rig, rehearsal)
    bench_of(rig).pause_memory(False)
    _reset(rig)


def abort(rig: Rig, rehearsal: Ending) -> Ending:
    _run_a_while(rig, rehearsal)
    rig.controller.abort()
    return aborted_or_exact(rig)


def reset(rig: Rig, rehearsal: Ending) -> None:
    _run_a_while(rig, rehearsal)
    if rig.draw.chance(0.3):  # while the engine winds down, or wipes its sums
        rig.controller.abort()
        rig.device.wait(rig.draw.scale(200))
    _reset(rig)


def _reset(rig: Rig) -> None:
    bench = bench_of(rig)
    rig.check_own_addresses(bench.accesses())
    bench.reset()
    bench.record()
    for name, register in REGISTERS.items():
        if register.access != "read" and name != "window_last":
            expect(rig.controller.read(name), 0, f"after reset, {name}")
    if rig.draw.chance(0.5):
        rig.controller = Controller(bench, rig.config)
    else:  # the next start comes while the sums are still being cleared
        rig.controller.write("irq_enable", 1)
    guard(bench.accesses(), Kind.READ, [])
    guard(bench.accesses(), Kind.WRITE, [])


def start_while_busy(rig: Rig, rehearsal: Ending) -> Ending:
    """With the memory paused the chain cannot end, so the second start surely finds it running."""
    bench = bench_of(rig)
    _run_a_while(rig, rehearsal)
    bench.pause_memory()
    if running := not bench.wait(200):
        rig.controller.start(rig.draw.getrandbits(rig.config.addr_bits), range(PAGE_BYTES))
        expect(rig.controller.read("window_first"), rig.window.start, "window_first")
    bench.pause_memory(False)
    rig.check_exact(ending := rig.finish())
    expect(ending.start_ignored, running, "start_ignored")
    rig.case.spared = not running
    return ending


def loop(rig: Rig, rehearsal: Ending) -> Ending:
    rig.load(rig.case, looping=True)
    require(not _run_a_while(rig, rehearsal, laps=3), "a chain that loops has ended")
    rig.controller.abort()
    ending = aborted_or_exact(rig)
    expect(ending.fault, Fault.ABORTED, "the fault")
    expect(ending.address, rig.descriptors[ending.jobs_done % len(rig.descriptors)], "its address")
    return ending


def narrow_window(rig: Rig, rehearsal: Ending) -> Ending:
    """Takes from the window a page that the chain uses, and all on one side of it."""
    pages = np.unique(rehearsal.accesses["address"] // PAGE_BYTES).tolist()
    depth, whole = min(rig.draw.scale(len(pages)), len(pages) - 1), rig.window
    top, bottom = pages[~depth] * PAGE_BYTES, (pages[depth] + 1) * PAGE_BYTES
    from_the_top = bottom >> rig.config.addr_bits or (top and rig.draw.chance(0.5))
    rig.window = range(whole.start, top) if from_the_top else range(bottom, whole.stop)
    rig.start()
    ending = rig.finish()
    if ending.fault == Fault.NONE:  # only read-ahead went there
        return _spared(rig, ending)
    require(ending.fault in (Fault.READ_WINDOW, Fault.WRITE_WINDOW), f"{ending.fault!r} came")
    require(ending.address not in rig.window, f"{ending.address:#x} is inside the window")
    refused = np.array([rehearsal.accesses[0]])
    refused["kind"] = Kind.READ if ending.fault == Fault.READ_WINDOW else Kind.WRITE
    refused["address"], refused["bytes"] = ending.address, 1
    rig.check_own_addresses(np.concatenate([ending.accesses, refused]))
    return ending


def injections(memory: str) -> list[Injection]:
    """LiteDRAM has no error response, and the bench cannot pause it."""
    if memory == "ddr3":
        return [abort, reset, loop, narrow_window]
    return [
        *(read_error, write_error, pause, silence, silence_and_reset, abort, reset),
        *(start_while_busy, loop, narrow_window),
    ]
