"""An episode: one device from reset to close, determined wholly by its seed."""

import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ...base.errors import CheckError, FiberloomError, InputError, MissingToolError
from ...spec.config import PAGE_BYTES, Config
from ...spec.kinds import kinds_of
from ...spec.memory import DDR3_BYTES
from ...spec.scratchpad import RESERVED
from .. import devices
from ..sim.cocotb_device import CocotbDevice
from ..sim.compiled import CompiledDevice
from ..sim.conditions import Conditions
from . import corruption, faults, functional
from .backlog import long_result, run_backed_up
from .builds import build_named
from .case import Case
from .cases import draw_case
from .draw import Draw
from .fiber_refusals import invalid_fibers
from .fibers import fibers_case
from .kinds import KIND_CHECKS
from .register_model import exercise_registers
from .rig import Ending, Rig

KINDS = {"jobs": 25, "long": 4, "longest": 1, "faults": 15, "refusals": 10}
KINDS |= {"backlog": 10, "tensors": 12, "registers": 1, "descriptors": 1}
"""What an episode does, and how many times."""

_MEMORY_BYTES = 1 << 34
_MOST_CYCLES = {"compiled": 500_000_000, "verilator": 1_000_000, "icarus": 200_000}
_KINDS_UNDER = {
    "compiled": set(KINDS),
    "ddr3": set(KINDS) - {"backlog", "tensors"},  # These two hold the memory's writes back.
    "verilator": {"jobs"},
    "icarus": {"jobs"},
}

Device = CompiledDevice | CocotbDevice


@dataclass
class Tally:
    """Counts of the chains and faults that passed, and of the coverage bins that they reached."""

    counts: Counter[str] = field(default_factory=Counter)
    hits: Counter[str] = field(default_factory=Counter)
    timing: str = ""
    """A digest of every chain's counters."""


@dataclass(frozen=True)
class Episode:
    kind: str
    build: str
    number: int
    sim: str = "compiled"
    """A simulator, or ``ddr3`` for ``compiled`` behind LiteDRAM."""

    def __str__(self) -> str:
        return f"{self.kind}/{self.build}/{self.number}/{self.sim}"

    @classmethod
    def parse(cls, seed: str) -> "Episode":
        match seed.strip().split("/"):
            case [kind, build, number, sim] if number.isdecimal():
                if kind in _KINDS_UNDER.get(sim, ()):
                    return cls(kind, build, int(number), sim)
        raise InputError(f"{seed} is not a seed: give one such as jobs/default/0/compiled")

    @property
    def config(self) -> Config:
        return build_named(self.build)

    @property
    def simulator(self) -> str:
        return "compiled" if self.sim == "ddr3" else self.sim

    def open(self, conditions: Conditions) -> AbstractContextManager[Any]:
        return devices.open_device(self.config, self.simulator, **asdict(conditions))

    def run(
        self,
        open_device: Callable[[Conditions], Device] | None = None,
        most_cycles: int = _MOST_CYCLES["compiled"],
        waves: Path | None = None,
    ) -> Tally:
        """Raises a :class:`CheckError` that names the seed, if anything is wrong."""
        draw, config, tally, index = Draw(str(self)), self.config, Tally(), 0
        conditions = replace(self._conditions(draw, config), waves=waves)
        try:
            opened = closing(open_device(conditions)) if open_device else self.open(conditions)
            with opened as device:
                rig = Rig(device, config, draw, min(most_cycles, _MOST_CYCLES[self.simulator]))
                for index in range(KINDS[self.kind]):
                    getattr(_Actions(rig, tally, index), self.kind)()
                if isinstance(device, CompiledDevice):
                    tally.counts["cycles"] = device.cycles
        except MissingToolError:
            raise
        except FiberloomError as error:
            raise CheckError(f"seed {self}, step {index}: {error}") from error
        except Exception as error:
            error.add_note(f"seed {self}, step {index}")
            raise
        tally.hits.update(functional.of_build(config, conditions))
        if self.sim == "ddr3":
            tally.hits.update(functional.on_litedram(tally.hits))
        tally.timing = hashlib.sha256(repr(rig.endings).encode()).hexdigest()[:16]
        return tally

    def _conditions(self, draw: Draw, config: Config) -> Conditions:
        end = 1 << config.addr_bits
        size = min(end, DDR3_BYTES if self.sim == "ddr3" else _MEMORY_BYTES)
        middle = draw.randrange(0, end, draw.power_of_two(PAGE_BYTES, end // 2))
        base = draw.among(end - size, min(max(0, middle - size // 2), end - size))
        if config.has_transformer and RESERVED.start - size < base < RESERVED.stop:
            base = min(base, RESERVED.start - PAGE_BYTES)
            size = RESERVED.start - base
        place: dict[str, Any] = {"memory_base": base, "memory_bytes": size}
        if self.sim == "ddr3":
            return Conditions(memory="ddr3", seed=draw.getrandbits(32), **place)
        gentle = self.sim != "compiled" or self.kind in ("long", "longest", "backlog")
        return Conditions(
            latency=draw.among(1, 3, 8) if gentle else draw.among(1, 1, 4, 30, 30, 100),
            stall=draw.among(0, 0.1, 0.3) if gentle else draw.among(0, 0, 0.1, 0.4, 0.8),
            seed=draw.getrandbits(32),
            **place,
        )


@dataclass(frozen=True)
class _Actions:
    """One step of each kind of episode."""

    rig: Rig
    tally: Tally
    index: int

    def jobs(self) -> None:
        self._job("tiny" if self.rig.slow else "usual")

    def long(self) -> None:
        self._job("long")

    def longest(self) -> None:
        self._job("longest")

    def backlog(self) -> None:
        self.rig.clear()
        run_backed_up(self.rig, case := long_result(self.rig))
        self._count(case)

    def tensors(self) -> None:
        """An algebra job on thousands of fibers or entries. Every other one is damaged."""
        rig, size = self.rig, ("many", "longest", "long leader")[self.index // 2 % 3]
        if not rig.config.has_algebra:
            raise InputError("this kind of episode needs a build with the algebra unit")
        if self.index % 2:
            self._recover("refused operand", invalid_fibers(rig, size))
        else:
            rig.clear()
            run_backed_up(rig, case := fibers_case(rig, size))
            self._count(case)

    def faults(self) -> None:
        rig = self.rig
        choices = faults.injections(rig.bench.conditions.memory) + corruption.injections(rig.config)
        injection = choices[self.index % len(choices)]
        case = draw_case(rig, rig.draw.among("tiny", "usual", "usual"))
        if injection is corruption.corrupt_metadata and not case.metadata:
            injection = corruption.corrupt_descriptor
        rig.load(case)
        name, ending = injection.__name__.replace("_", " "), injection(rig, rig.rehearse())
        case.hits += [functional.cross("injected", name, step.operation) for step in case.steps]
        self._recover(name, ending)

    def refusals(self) -> None:
        rig = self.rig
        rig.clear()
        lists = (KIND_CHECKS[kind].refusals(rig.config) for kind in kinds_of(rig.config))
        refusal = rig.draw.choice(list(chain.from_iterable(lists)))
        self._recover("refused operand", refusal(rig))

    def descriptors(self) -> None:
        """Sets each spare bit, and breaks each rule, in a descriptor of every kind of job."""
        rig = self.rig
        for kind in kinds_of(rig.config):
            while (case := draw_case(rig, "tiny")).steps[0].job.kind is not kind:
                pass
            rig.load(case)
            corruption.sweep_descriptor(rig)
        if rig.config.has_transformer:
            corruption.sweep_prefix(rig)
        self._job("tiny")

    def registers(self) -> None:
        self.tally.hits.update(exercise_registers(self.rig))

    def _job(self, size: str) -> None:
        rig, tally = self.rig, self.tally
        rig.load(case := draw_case(rig, size))
        ending = rig.run_exactly()
        tally.hits.update(functional.of_traffic(rig.config, ending.accesses))
        self._count(case)

    def _count(self, case: Case) -> None:
        self.tally.hits.update(case.hits)
        self.tally.counts.update(jobs=1, descriptors=len(case.steps), tiled=case.spans_tiles)

    def _recover(self, name: str, ending: Ending | None) -> None:
        rig, struck = self.rig, self.rig.case
        rig.load(draw_case(rig, "tiny" if rig.draw.chance(0.5) else "usual"))
        rig.run_exactly()
        if struck.spared:
            self.tally.counts["spared"] += 1
            return
        outcome = ending.fault.name if ending else "reset"
        self.tally.hits.update([*struck.hits, functional.cross("ending", outcome)])
        self.tally.counts.update(["faults", f"fault: {name}: {outcome}"])
