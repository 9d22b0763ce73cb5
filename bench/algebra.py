"""Measures the sparse kernels through ``einsum``, beside scipy's time on this machine.

    python bench/algebra.py DATA

DATA or a folder in it holds ``.mtx`` and order-3 ``.tns`` files. Each runs with 8-bit integers in
place of its values, and again with its own values and float factors. Rewrites the figures of
``docs/algebra.md`` and ``docs/data/algebra.csv``. Exits with 1 if a result differs from scipy's by
more than the manual allows, or a kernel on integers passes its limit of cycles.
"""

import argparse
import logging
import sys
import time
import timeit
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from _algebra_page import Figures, Growth, Measured, write
from _kernels import LARGE, Draw, Kernel, dense, kernels

from fiberloom.api.einsum import einsum
from fiberloom.api.simulate import simulate
from fiberloom.base.errors import InputError
from fiberloom.golden.formats.entries import Entries
from fiberloom.host.einsum.conform import conform
from fiberloom.host.einsum.digits import PRECISIONS
from fiberloom.host.einsum.evaluation import Evaluation
from fiberloom.host.einsum.stages import Hardware
from fiberloom.host.files.sparse import Operand, read_operand
from fiberloom.spec.config import Config
from fiberloom.spec.expression import parse_expression

GROWTH_NONZEROS, GROWTH_A_ROW = (100_000, 1_000_000), 20
MOST_FLOAT_ERROR, MOST_LINEAR_SHARE = 3 * 2.0 ** -PRECISIONS[16], 1.5


def measure(name: str, entries: Entries, floats: bool, memory: str) -> Iterator[Measured]:
    magnitudes = kernels(entries, Draw(floats, signed=False))
    for kernel, unsigned in zip(kernels(entries, Draw(floats)), magnitudes, strict=True):
        result = einsum(kernel.expression, *kernel.operands, memory=memory)
        if not result.match:
            raise SystemExit(f"{kernel.name} on {name}: {result.mismatch}")
        difference = abs(dense(result.y - kernel.reference(*kernel.operands)))
        scale = dense(unsigned.reference(*unsigned.operands))
        yield Measured(
            kernel=kernel.name,
            operand=name,
            nonzeros=len(entries.values),
            products=kernel.products,
            cycles=result.cycles,
            estimated_cycles=result.estimated_cycles,
            limit=kernel.limit(result.nonzeros),
            jobs=result.jobs,
            bytes_written=result.bytes_written,
            error=float(np.max(difference / np.where(scale, scale, 1))),
            scipy_seconds=scipy_seconds(kernel),
        )


def scipy_seconds(kernel: Kernel) -> float:
    """The least CPU time of a call, so that other work on the machine does not count."""
    timer = timeit.Timer(lambda: kernel.reference(*kernel.operands), timer=time.process_time)
    return min(timer.repeat(repeat=20, number=1))


def skipping() -> tuple[int, int, int]:
    draw, counts = Draw(floats=False), (100, 100_000)
    vectors = [draw.pattern((1_000_000,), count) for count in counts]
    return *counts, einsum("i,i->", *vectors).cycles


def linear_share() -> float:
    """The default keep rule drops nothing of so sparse an X. ``dense`` would multiply its zeros."""
    draw, (tokens, inputs, outputs) = Draw(floats=False), (16, 4096, 256)
    x = draw.pattern((tokens, inputs), tokens * inputs // 100).to_numpy()
    result = simulate(x, draw.dense(outputs, inputs), storage="compressed")
    return result.cycles / (result.macs / 16 + tokens * outputs)


def growth() -> list[Growth]:
    """From the operands to a linked program, on random matrices. Nothing is simulated."""
    costs: dict[str, list[tuple[float, int]]] = {}
    for count in GROWTH_NONZEROS:
        draw, size = Draw(floats=False), count // GROWTH_A_ROW
        a, factor = draw.pattern((size, size), count), draw.dense(size, 64)
        for name, text, *operands in [
            ("SpMV", "ij,j->i", a, factor[:, 0]),
            ("add", "ij+ji->ij", a, a),
            ("SpMM", "ik,kj->ij", a, factor),
            ("SDDMM", "ij,ik,jk->ij", a, factor, factor),
            ("triangles", "ij,jk,ik->", a, a, a),
        ]:
            costs.setdefault(name, []).append(compile_cost(text, operands))
    return [
        Growth(
            kernel=name,
            nonzeros=GROWTH_NONZEROS,
            seconds=[seconds for seconds, _ in found],
            peak_bytes=[peak for _, peak in found],
        )
        for name, found in costs.items()
    ]


def compile_cost(text: str, operands: list[Any]) -> tuple[float, int]:
    """CPU seconds, and the peak of the memory that was allocated."""
    config, start = Config(units=("algebra",)), time.process_time()
    tracemalloc.start()
    given = [Operand(Entries.of(operand)) for operand in operands]
    problem = conform(parse_expression(text), given, [""] * len(given))
    next(Evaluation(problem, Hardware(config)).work()).program(config).link(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return time.process_time() - start, peak


def faults(figures: Figures) -> Iterator[str]:
    for rows, most_error in ((figures.integers, 0), (figures.floats, MOST_FLOAT_ERROR)):
        for row in rows:
            subject = f"{row.kernel} on {row.operand}" + ", with floats," * bool(most_error)
            if row.error > most_error:
                yield f"{subject} differs from scipy by {row.error:.2g}"
            if row.cycles > row.limit and not most_error:
                yield f"{subject} takes {row.cycles:,} cycles, and its limit is {row.limit:,.0f}"
            if row.kernel == "triangles" and not most_error and row.jobs > 1:
                yield f"{subject} writes an intermediate"
    if figures.linear_share > MOST_LINEAR_SHARE:
        yield f"the linear layer takes {figures.linear_share:.2f} times what its work needs"


def measure_all(operands: dict[str, Entries]) -> Figures:
    def every(floats: bool, memory: str = "reference", least: int = 0) -> list[Measured]:
        chosen = {name: own for name, own in operands.items() if len(own.values) >= least}
        return [row for item in chosen.items() for row in measure(*item, floats, memory)]

    return Figures(
        integers=every(floats=False),
        floats=every(floats=True),
        on_ddr3=every(floats=False, memory="ddr3", least=LARGE),
        skip=skipping(),
        linear_share=linear_share(),
        growth=growth(),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description="Measures the sparse kernels.")
    parser.add_argument("data", type=Path, metavar="DATA", help="of .mtx and .tns files")
    data, operands = parser.parse_args().data, {}
    for path in sorted([*data.rglob("*.mtx"), *data.rglob("*.tns")]):
        try:
            operands[path.stem] = read_operand(path).entries
        except InputError as error:
            print(f"left out {error}", file=sys.stderr)
    if not any(entries.shape[0] == entries.shape[-1] for entries in operands.values()):
        parser.error(f"{data} has no square matrix in a .mtx file")
    logging.disable(logging.WARNING)
    figures = measure_all(operands)
    write(figures)
    found = list(faults(figures))
    print(*found, sep="\n", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
