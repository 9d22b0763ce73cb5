"""``pack``: a memory image for firmware, with the C driver that runs it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Unpack

import numpy as np

from ..base.errors import InputError
from ..base.files import StrPath
from ..base.progress import counting
from ..golden.layer import select
from ..golden.methods.plan import Plan
from ..golden.methods.pruning import prune_weights
from ..host.image.format import Phase
from ..host.image.matrix import add_matrix, check_plan
from ..host.image.writer import ImageWriter, check_base, check_reach
from ..host.limits import check_x_shape
from ..spec.config import MAX_TOKENS, Config
from ..spec.keep import Dense, Keep, Share
from ..spec.layout import w_stride
from ..spec.memory import MEMORIES, check_bus, memory_name
from .build import GRADED_ACT_BITS, Build, resolve_build
from .extras import require_extra
from .offload import Offload, is_whole
from .operands import Source, load_operands
from .pack_files import Packed, check_packed, destination, write_packed
from .pack_whole import pack_whole
from .simulate import resolve_keep
from .sparsify import load_planned
from .sparsity import Options, Sparsity, model_build
from .tuned import find_plan, grade_on_sample, read_tuning

__all__ = ["Packed", "pack", "pack_model"]

DEFAULT_TOKENS = 16
"""Tokens of a prompt that a model's layers take in one run."""

LAYER_NAME = "layer"


def pack(
    x: Source | None = None,
    w: Source | None = None,
    *,
    base: int,
    out: StrPath,
    build: Build | None = None,
    keep: Keep | Share | str | None = None,
    bits: float | None = None,
    grade_by: str | None = None,
    recipe: StrPath | None = None,
    layer: str | None = None,
    tokens: int | None = None,
    memory: str = "reference",
    compress_weights: bool = False,
    weight_sparsity: str | None = None,
) -> Packed:
    """Packs one layer for the address ``base``. The operands are taken as ``simulate`` takes them.

    X is the sample that the image is checked with, and sets how many tokens one run may have.
    With ``bits`` it is the calibration too.
    """
    build = build or resolve_build(recipe=recipe, graded=bits is not None)
    options = Options(recipe=recipe, bits=bits, grade_by=grade_by, build=build)
    options |= Options(weight_sparsity=weight_sparsity, compress_weights=compress_weights)
    if tuning := read_tuning(options, keep, layer):
        build = tuning.build
    if compress_weights:
        build = build.with_units("sparse-weights")
    config = build.config
    check_base(base, config)
    check_bus(memory := memory_name(memory), config)
    check_packed(out, build, x, w, recipe)
    operands = load_operands(x, w, config, tokens)
    check_x_shape(operands.x, config)
    if tuning:
        floats = _single("X", operands.given_x()), _single("W", operands.given_w(slice(None)))
        _check_shapes({"W": (len(operands.w), operands.w.shape[1])}, base, config)
        if tuning.budget:
            plan, sparsity = grade_on_sample(tuning, *floats), str(tuning)
        else:
            matrix, plan = find_plan(tuning, operands, layer)
            sparsity = f"the recipe's {plan.keep} {plan.method} for {matrix}"
        check_plan(plan)

        def fill_tuned(writer: ImageWriter) -> None:
            add_matrix(writer, LAYER_NAME, floats[1], operands.bias, plan, floats[0])

        return _write(
            destination(out, build), build, memory, base, fill_tuned, operands.origin, sparsity
        )
    if weight_sparsity is not None:
        operands = replace(operands, w=prune_weights(operands.w, weight_sparsity))
    rule = resolve_keep(keep, config, operands)
    vectors = operands.output_vectors()

    def fill(writer: ImageWriter) -> None:
        selection = select(operands.x, keep=rule, act_bits=config.act_bits)
        stored = writer.load_weights(
            operands.w,
            "auto" if compress_weights else "dense",
            tokens=len(operands.x),
            density=selection.density,
        )
        sample = writer.compile([selection], [stored])
        phases = Phase.PREFILL | Phase.DECODE
        writer.add(LAYER_NAME, phases, sample, {k: writer.place(v) for k, v in vectors.items()})

    return _write(destination(out, build), build, memory, base, fill, operands.origin, str(rule))


def pack_model(
    model: StrPath,
    *,
    base: int,
    out: StrPath,
    tokens: int = DEFAULT_TOKENS,
    memory: str = "reference",
    offload: str = "linear",
    context: int | None = None,
    value_threshold: float | None = None,
    room: int | None = None,
    calibration: StrPath | None = None,
    dtype: str = "auto",
    device: str = "cpu",
    **options: Unpack[Options],
) -> Packed:
    """Packs the linear layers of a language model and its LM head, as ``run`` would run them.

    With ``offload="all"`` it packs the whole model and its tokenizer, beside the chat firmware.
    ``room`` is then the bytes that a board has from ``base`` on, for both.
    """
    if is_whole(offload, context=context, value_threshold=value_threshold, room=room):
        if tokens != DEFAULT_TOKENS:
            raise InputError("--tokens is for layers: a whole model takes prompts of any length")
        job = Offload.choose(
            model,
            memory=memory,
            context=context,
            value_threshold=value_threshold,
            calibration=calibration,
            device=device,
            dtype=dtype,
            **options,
        )
        return pack_whole(job, base=base, out=out, room=room, recipe=options.get("recipe"))
    if not 1 <= tokens <= MAX_TOKENS:
        raise InputError(f"--tokens {tokens}: must be from 1 to {MAX_TOKENS:,}")
    if not options.get("build"):
        keeps = options.get("keep"), options.get("decode_keep")
        recipe, graded = options.get("recipe"), options.get("bits") is not None
        act_bits = GRADED_ACT_BITS if graded else 8
        options["build"] = model_build(*keeps, recipe=recipe, act_bits=act_bits, graded=graded)
    sparsity = Sparsity.choose(options, "golden", calibrated=calibration is not None)
    build = sparsity.build
    check_base(base, build.config)
    check_bus(memory := memory_name(memory), build.config)
    for plan in () if sparsity.is_graded else sparsity.outlines:
        check_plan(plan, calibrated=calibration is not None and options.get("recipe") is None)
    require_extra("llm")
    from ..llm.capture import to_numpy
    from ..llm.checkpoint import Checkpoint
    from ..llm.matrices import find_head, find_matrices
    from ..llm.model_files import model_files

    check_packed(out, build, calibration, options.get("recipe"), *model_files(model))
    checkpoint = Checkpoint(model, device=device, dtype=dtype)

    def matrices(model: Any) -> list[Any]:
        return [*find_matrices(model).values(), *filter(None, [find_head(model)])]

    shapes = {matrix.name: matrix.shape for matrix in matrices(checkpoint.outline)}
    _check_shapes(shapes, base, build.config)
    folder = destination(out, build)
    loaded, plans = load_planned(checkpoint, sparsity, calibration, tokens)

    def fill(writer: ImageWriter) -> None:
        decoder = find_matrices(loaded)
        for matrix in counting(matrices(loaded), "packing matrix"):
            name, bias = matrix.name, matrix.module.bias
            plan, most = plans.get(name, Plan(keep=Dense())), tokens if name in decoder else 1
            bias = None if bias is None else to_numpy(bias)
            add_matrix(writer, name, to_numpy(matrix.weight), bias, plan, most)

    return _write(folder, build, memory, base, fill, checkpoint.name, str(sparsity))


def _single(name: str, values: np.ndarray) -> np.ndarray:
    limits, peak = np.finfo(np.float32), np.abs(values).max()
    if peak and not limits.tiny <= peak <= limits.max:
        raise InputError(f"{name} reaches {peak:.3g}, outside the range of the firmware's float32")
    return values.astype(np.float32)


def _check_shapes(shapes: Mapping[str, tuple[int, int]], base: int, config: Config) -> None:
    """Needs no weights, so it can come before they are loaded."""
    for name, (outputs, _) in shapes.items():
        if outputs > config.max_outputs:
            raise InputError(
                f"{name} has {outputs:,} outputs, and the build takes {config.max_outputs:,}: "
                "raise --max-outputs"
            )
    if not config.has_sparse_weights:
        size = sum(w_stride(config, outputs) * inputs for outputs, inputs in shapes.values())
        check_reach(base, size, config)


def _write(
    folder: Path,
    build: Build,
    memory: str,
    base: int,
    fill: Callable[[ImageWriter], None],
    source: str,
    sparsity: str,
) -> Packed:
    def write(image: IO[bytes], expected: IO[bytes]) -> dict[str, Any]:
        fill(writer := ImageWriter(build.config, base, image, expected, MEMORIES[memory]))
        return writer.finish()

    return write_packed(folder, write, source=source, sparsity=sparsity, build=build, memory=memory)
