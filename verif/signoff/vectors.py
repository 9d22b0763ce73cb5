"""Random vector jobs, some of whose operands pass through the scratchpad."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...base.errors import CheckError
from ...spec.config import Config, round_up
from ...spec.descriptor import Operation
from ...spec.registers import Fault
from ...spec.scratchpad import scratchpad
from ...spec.vector import (
    ELEMENT_BITS,
    FLOAT_BYTES,
    INPUTS,
    INTEGER_RANGES,
    MOST_CANDIDATES,
    VECTOR,
    X_BYTES,
    Y_BYTES,
    Array,
    Combine,
    Function,
    PeakOf,
    Spread,
    TotalOf,
    VectorJob,
    XFormat,
    YFormat,
)
from ..vector_memory import Memory, addresses, apply
from .case import Case, Step, expect
from .draw import Draw
from .functional import of_vector
from .rig import Ending, Rig

_MOST_ELEMENTS = {"tiny": 40, "usual": 1500, "many": 8000, "long": 1 << ELEMENT_BITS}
_EDGES = (0, 1, 127, 127.5, 128, 16, 32767.5, 65535.5, 0.5, 2.0**-126, 2.0**18, 2.0**36, 2.0**127)


def draw_floats(draw: Draw, count: int) -> np.ndarray:
    """Float32: of one size or of many, any bits at all, full of ties, or beside a limit."""
    rng = draw.numpy
    normal, signs = rng.standard_normal(count), rng.choice([-1, 1], count)
    match draw.randrange(10):
        case 0:
            return rng.integers(1 << 32, size=count, dtype="<u4").view("<f4")
        case 1:
            values = normal * 2.0 ** rng.integers(-20, 20, count)
        case 2:
            values = rng.integers(-6, 7, count) / 2
        case 3:
            values = signs * rng.choice(_EDGES, count) * (1 + rng.integers(-2, 3, count) / 2**17)
        case 4:  # few bits, far apart, so that products and sums often lie on a tie
            values = signs * (1 + 2.0 ** -rng.integers(17, size=count))
            values *= 2.0 ** -rng.integers(20, size=count)
        case 5:
            values = np.sort(normal) * draw.among(-1, 1)
        case _:
            values = normal * draw.among(1, 1, 8, 100, 0.01)
    return values.astype("<f4")


class Workbench:
    """Places operands for a rig, and follows what a chain of vector jobs does to them."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._chip = rig, scratchpad(rig.config)
        self.memory: Memory = {}
        self._case = Case([], [], macs=0)

    def place(self, data: bytes, alignment: int) -> int:
        [block] = self._rig.scattered.reserve_rows(1, len(data), 0, alignment)
        self._rig.device.write_memory(block.start, data)
        self.memory[block.start] = bytearray(data)
        return block.start

    def move_on_chip(self, address: int, alignment: int) -> int | None:
        """Copies a block into the scratchpad as floats, if it fits, and gives its address there."""
        size = len(self.memory[address])
        first = round_up(self._chip.start + self._rig.draw.randrange(64), max(alignment, 4))
        if first + size > self._chip.stop or (address | size) % FLOAT_BYTES:
            return None
        self._chip, self.memory[first] = range(first + size, self._chip.stop), bytearray(size)
        self.copy(address, first)
        return first

    def copy(self, source: int, target: int) -> None:
        count = len(self.memory[source]) // FLOAT_BYTES
        self.add(VectorJob(elements=count, x=Array(source), y=Array(target)))

    def add(self, job: VectorJob) -> None:
        effect = apply(job, self._rig.config, self.memory)
        on_bus = [run for run in effect.written if run.start not in scratchpad(self._rig.config)]
        hits = of_vector(job, self._rig.config, effect.saturations)
        self._case += Case([Step(job, on_bus)], [], 0, hits, saturations=effect.saturations)

    def case(self) -> Case:
        on_bus = (start for start in self.memory if start not in scratchpad(self._rig.config))
        return replace(self._case, checks=[partial(self._check, start) for start in on_bus])

    def _check(self, start: int) -> None:
        wanted = bytes(self.memory[start])
        if (found := self._rig.device.read_memory(start, len(wanted))) != wanted:
            at = next(i for i in range(len(wanted)) if found[i] != wanted[i])
            near = slice(max(0, at - (start + at) % 4), at + 8)
            raise CheckError(
                f"at {start + at:#x} the RTL gave {found[near].hex(' ')}, and not "
                f"{wanted[near].hex(' ')}, in {[step.job for step in self._case.steps]}"
            )


def vector_case(rig: Rig, size: str) -> Case:
    draw, bench = rig.draw, Workbench(rig)
    job = _draw_settings(draw, size)
    on_chip = draw.among(0, 0.5)
    arrays: dict[str, Any] = {}
    copies = []

    def place(array: Array, data: bytes, alignment: int, movable: bool = True) -> Array:
        start = bench.place(data, alignment)
        moved = bench.move_on_chip(start, alignment) if movable and draw.chance(on_chip) else None
        copies.append((moved, start))
        return replace(array, address=array.address + (moved or start))

    for name in (*INPUTS, "row_scale"):
        if name == "x" or draw.chance(0.6):
            width = X_BYTES[job.x_format] if name == "x" else FLOAT_BYTES
            per_row = name != "row_scale" and draw.chance(0.2)
            count = 1 if per_row or name == "row_scale" else job.elements
            array, span = _lay_out(draw, job, count, width, width, signed=name != "row_scale")
            data = _draw_input(rig, job, name, span // width)
            arrays[name] = place(replace(array, per_row=per_row), data, width)
    x_is_on_chip = copies[0][0] is not None

    results = [name for name in ("peak", "total") if draw.chance(0.4)]
    for name in results or ["total"] * (job.y_format == YFormat.NONE):
        array, span = _lay_out(draw, job, 1, FLOAT_BYTES, FLOAT_BYTES, signed=False)
        arrays[name] = place(array, draw.randbytes(span), FLOAT_BYTES)
    if width := Y_BYTES.get(job.y_format):
        count = 2 * job.candidates if job.y_format == YFormat.CANDIDATES else job.elements
        array, span = _lay_out(draw, job, count, width, job.y_step)
        span += width * job.elements * (job.combine == Combine.SCATTER)
        arrays["y"] = place(array, draw.randbytes(span), width, job.y_format == YFormat.FLOAT)
    job = replace(job, **arrays)
    if x_is_on_chip and _may_work_in_place(job) and draw.chance(0.5):
        job = replace(job, y=job.x, element_stride=None)
        bench.add(job)
        bench.copy(copies[0][0], bench.place(bytes(len(bench.memory[copies[0][1]])), FLOAT_BYTES))
    else:
        bench.add(job)
    for moved, start in copies[len(arrays) - sum(n in arrays for n in ("y", "peak", "total")) :]:
        if moved:
            bench.copy(moved, bench.place(bytes(len(bench.memory[start])), FLOAT_BYTES))
    return bench.case()


def _draw_settings(draw: Draw, size: str) -> VectorJob:
    """A job that has no operands yet."""
    most = _MOST_ELEMENTS[size]
    elements = max(1, draw.among(draw.scale(most), draw.count(1, min(most, 130)), min(most, 64)))
    counts = [1 + draw.scale(min(most // elements, 1 << 16) - 1)]
    counts.append(1 + draw.scale(min(most // elements // counts[0], 1 << 16) - 1))
    draw.shuffle(counts)
    combine = draw.choice(list(Combine))
    y_format = draw.choice(list(INTEGER_RANGES if combine == Combine.SCATTER else YFormat))
    if combine == Combine.SCATTER:
        elements = min(elements, 1 << 16)
    elements += elements % 2 * (combine == Combine.ROTATE)
    strided = combine != Combine.SCATTER and draw.chance(0.25)
    factor, offset = (draw.among(usual, *_finite(draw_floats(draw, 1))) for usual in (1.0, 0.0))
    return VectorJob(
        elements=elements,
        rows=counts[0],
        tokens=counts[1],
        x=Array(0),
        x_format=draw.choice(list(XFormat)),
        factor=factor,
        offset=offset,
        function=draw.among(Function.NONE, draw.choice(list(Function))),
        combine=combine,
        y_format=y_format,
        element_stride=Y_BYTES.get(y_format, 0) * draw.randint(-9, 9) if strided else None,
        candidates=draw.count(1, min(elements, MOST_CANDIDATES)),
        peak_of=draw.among(PeakOf.MAGNITUDE, PeakOf.VALUE),
        total_of=draw.among(TotalOf.SQUARES, TotalOf.RESULTS),
    )


def _finite(values: np.ndarray) -> list[float]:
    return [float(value) for value in values[np.isfinite(values)]]


def _lay_out(
    draw: Draw, job: VectorJob, count: int, width: int, step: int, *, signed: bool = True
) -> tuple[Array, int]:
    """An array in a block that starts at 0, and the block's size. Its rows may overlap."""

    def stride(packed: int) -> int:
        length = draw.among(packed, packed, packed + width * draw.randint(1, 9), 0, width)
        return length * draw.among(1, 1, -1) if signed else min(length, width * 0xFFFF)

    row_stride = stride(count * max(width, abs(step)))
    array = Array(0, row_stride, stride(job.rows * max(abs(row_stride), width)))
    places = addresses(job, array, count, step)
    first, last = int(places.min()), int(places.max())
    return replace(array, address=-first), last - first + width


def _draw_input(rig: Rig, job: VectorJob, name: str, count: int) -> bytes:
    draw = rig.draw
    if name == "x" and job.x_format == XFormat.SUMS:
        bits = rig.config.accumulator_bits
        sums = draw.values(count, draw.among(bits, 8, 20)) & (1 << bits) - 1
        return (sums | draw.values(count, 8) << bits).astype("<i8").tobytes()
    if name == "other" and job.combine == Combine.SCATTER:
        return (1 + draw.numpy.integers(job.elements, size=count) / 65536).astype("<f4").tobytes()
    values = draw_floats(draw, count)
    halved = name == "x" and job.x_format == XFormat.BFLOAT16
    return (values.view("<u2")[1::2] if halved else values).tobytes()


def _may_work_in_place(job: VectorJob) -> bool:
    """Whether ``x`` is floats that no two elements of ``y`` would share."""
    places = addresses(job, job.x, job.elements, FLOAT_BYTES)
    floats = (job.x_format, job.y_format) == (XFormat.FLOAT, YFormat.FLOAT)
    return floats and not job.x.per_row and len(np.unique(places)) == places.size


def past_the_scratchpad(rig: Rig) -> Ending:
    """An input or a result starts in the scratchpad, and runs past its end."""
    bench, end, count = Workbench(rig), scratchpad(rig.config).stop, rig.draw.count(2, 200)
    inside = Array(bench.place(bytes(FLOAT_BYTES * count), FLOAT_BYTES))
    across = Array(end - FLOAT_BYTES * rig.draw.count(1, count - 1))
    name = rig.draw.among(*INPUTS, "y")
    job = VectorJob(elements=count, **({"x": inside, "y": inside} | {name: across}))  # pyright: ignore
    rig.load(Case([Step(job, [])], [], macs=0))
    rig.start()
    ending = rig.finish()
    fault = Fault.WRITE_WINDOW if name == "y" else Fault.READ_WINDOW
    expect((ending.fault, ending.address), (fault, end), "the fault")
    return ending


VECTOR_REFUSALS = [past_the_scratchpad]


def broken_vector_rules(operation: Operation, config: Config) -> list[dict[str, int]]:
    rules: list[dict[str, int]] = [{f.name: max(f.values) + 1} for f in VECTOR.fields if f.values]
    for name, sizes in (("x", X_BYTES), ("y", Y_BYTES)):
        places = [f.name for f in VECTOR.fields if f.name.startswith(f"{name}_") and f.size == 4]
        for format_, size in sizes.items():
            strays = (1 << bit for bit in range(size.bit_length() - 1))
            rules += [{f"{name}_format": format_, at: stray} for stray in strays for at in places]
    return [
        *rules,
        {"x_spread": Spread.ABSENT},
        {"y_format": YFormat.NONE, "peak_of": PeakOf.NONE, "total_of": TotalOf.NONE},
        {"combine": Combine.ROTATE, "last_element": 100},
        *({"combine": Combine.SCATTER, "y_format": f} for f in YFormat if f not in INTEGER_RANGES),
        {"y_format": YFormat.CANDIDATES, "last_element": 41, "last_candidate": 42},
    ]
