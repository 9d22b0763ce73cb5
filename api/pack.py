"""``pack``: a memory image for firmware, with the C driver that runs it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..base.errors import InputError, writing
from ..base.files import StrPath, make_folder, write_files
from ..base.outputs import check_outputs
from ..base.progress import counting
from ..base.scratch import scratch_folder
from ..golden.layer import select
from ..golden.methods.plan import Plan
from ..golden.methods.pruning import prune_weights
from ..host.image.format import Phase
from ..host.image.matrix import add_matrix, check_plan
from ..host.image.sources import driver_sources
from ..host.image.writer import ImageWriter, check_base, check_reach
from ..host.limits import check_x_shape
from ..spec.config import MAX_TOKENS, Config
from ..spec.description import read_description
from ..spec.keep import Dense, Keep, Share
from ..spec.layout import w_stride
from ..spec.memory import MEMORIES, check_bus, memory_name
from ..spec.names import DEFAULT_NAME
from .build import GRADED_ACT_BITS, Build, resolve_build
from .extras import require_extra
from .operands import Source, load_operands
from .simulate import resolve_keep
from .sparsify import load_planned
from .sparsity import Options, Sparsity, model_build
from .tuned import find_plan, grade_on_sample, read_tuning

__all__ = ["Packed", "pack", "pack_model"]

DEFAULT_TOKENS = 16
"""Tokens of a prompt that a model's layers take in one run."""

LAYER_NAME = "layer"


@dataclass(frozen=True, kw_only=True)
class Packed:
    source: str
    sparsity: str
    build: Build
    memory: str
    """What the layout and the tilings suit. The image runs on any memory."""
    base: int
    file_bytes: int
    """Of ``image.bin``."""
    memory_bytes: int
    """What must be free from ``base`` on: the file, then the work area."""
    layers: list[dict[str, Any]]
    """As in ``image.json``."""
    files: list[Path]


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
    _check_outputs(out, build, x, w, recipe)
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
            _destination(out, build), build, memory, base, fill_tuned, operands.origin, sparsity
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

    return _write(_destination(out, build), build, memory, base, fill, operands.origin, str(rule))


def pack_model(
    model: StrPath,
    *,
    base: int,
    out: StrPath,
    tokens: int = DEFAULT_TOKENS,
    memory: str = "reference",
    calibration: StrPath | None = None,
    dtype: str = "auto",
    device: str = "cpu",
    **options: Unpack[Options],
) -> Packed:
    """Packs the linear layers of a language model and its LM head, as ``run`` would run them."""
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

    _check_outputs(out, build, calibration, options.get("recipe"), *model_files(model))
    checkpoint = Checkpoint(model, device=device, dtype=dtype)

    def matrices(model: Any) -> list[Any]:
        return [*find_matrices(model).values(), *filter(None, [find_head(model)])]

    shapes = {matrix.name: matrix.shape for matrix in matrices(checkpoint.outline)}
    _check_shapes(shapes, base, build.config)
    folder = _destination(out, build)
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


def _check_outputs(out: StrPath, build: Build, *inputs: object) -> None:
    """The header that ``generate`` wrote is no input here: this writes the same one again."""
    header = f"{DEFAULT_NAME}.h"
    names = "image.bin", "image.json", "expected.bin", *driver_sources(build.config)
    same = build.verilog_path if build.name == DEFAULT_NAME else None
    files = set(build.files) - {same and same.with_name(header)}
    check_outputs([Path(out, name) for name in names], [*inputs, *files])


def _destination(out: StrPath, build: Build) -> Path:
    """The driver's header must not replace that of another design."""
    folder = make_folder(out)
    if (path := folder / f"{DEFAULT_NAME}.json").is_file():
        description = read_description(path)
        if description and description.config != build.config:
            raise InputError(
                f"-o {folder} holds the Verilog and header of another build; "
                f"pack for that one with --build {folder}, or choose another folder"
            )
    return folder


def _write(
    folder: Path,
    build: Build,
    memory: str,
    base: int,
    fill: Callable[[ImageWriter], None],
    source: str,
    sparsity: str,
) -> Packed:
    with writing(folder), scratch_folder(folder) as drafts:
        image, expected = Path(drafts, "image.bin"), Path(drafts, "expected.bin")
        with open(image, "w+b") as image_file, open(expected, "wb") as expected_file:
            writer = ImageWriter(build.config, base, image_file, expected_file, MEMORIES[memory])
            fill(writer)
            manifest = writer.finish()
        layers = manifest.pop("layers")
        named = {key: value for key, value in build.as_dict().items() if key != "verilog"}
        document = {**manifest, "sparsity": sparsity, "build": named, "layers": layers}
        contents: dict[str, bytes | str | Path] = {
            image.name: image,
            "image.json": json.dumps(document, indent=2) + "\n",
            expected.name: expected,
            **driver_sources(build.config),
        }
        write_files({folder / name: content for name, content in contents.items()})
    return Packed(
        source=source,
        sparsity=sparsity,
        build=build,
        memory=memory,
        base=base,
        file_bytes=manifest["file_bytes"],
        memory_bytes=manifest["memory_bytes"],
        layers=layers,
        files=[folder / name for name in contents],
    )
