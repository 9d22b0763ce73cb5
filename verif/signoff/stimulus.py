"""Random layers that a build can run."""

from dataclasses import dataclass, replace

import numpy as np

from ...host.weights import Matrix
from ...spec import layout
from ...spec.config import MAX_TOKENS, Config, round_up
from ...spec.corrections import SCALE_FRACTION_BITS, Corrections
from ...spec.descriptor import Storage
from ...spec.graded import GROUP, MAX_INPUTS, Grading
from ...spec.job import Tiling
from ...spec.keep import AbsoluteThreshold, Dense, Keep, Threshold, TopN
from ...spec.requantise import MAX_SHIFT, Requantise
from ...spec.tiling import COORDINATE_LIMIT
from .draw import Draw
from .gradings import draw_grading, draw_level, draw_matrix

_LONG_TOKENS = 300


@dataclass(frozen=True, kw_only=True, eq=False)
class Layer:
    x: np.ndarray
    w: Matrix
    keep: Keep
    storage: Storage = Storage.DENSE
    compressed_weights: bool = False
    grading: Grading | None = None
    """Given with graded weights."""
    corrections: Corrections | None = None
    requantise: Requantise | None = None
    tiling: Tiling | None = None
    """If None, the host's own choice."""


def draw_shape(draw: Draw, config: Config, size: str) -> tuple[int, int, int]:
    """Tokens, inputs and outputs.

    ``tiny`` suits cocotb, and ``long`` stretches one axis, as far as the build's limit for
    channels. ``longest`` has the most tokens, and ``many`` a result longer than any queue.
    """
    pes, limits = config.pes, (MAX_TOKENS, config.max_inputs, config.max_outputs)
    if size == "tiny":
        shape = [draw.among(1, 2, 2, 3), draw.count(1, 20), draw.count(1, 2 * pes + 1)]
    elif size == "usual":
        slots = draw.among(3, 9, 9, max(9, 200 // pes))
        shape = [draw.count(1, draw.among(4, 7, 12)), draw.count(1, 96), draw.count(1, pes * slots)]
    elif size == "many":
        shape = [draw.randint(100, _LONG_TOKENS), draw.randint(20, 70), draw.count(1, 3 * pes)]
    elif size == "long" and draw.chance(0.2):  # a tile of thousands of bands
        shape = [draw.count(32, 80), draw.count(128, 300), draw.count(1, pes)]
    elif size == "long":
        shape, axis = [draw.count(1, 3) for _ in limits], draw.randrange(len(limits))
        far = limits[axis] if axis else _LONG_TOKENS
        shape[axis] = draw.among(far, draw.randint(1, far), max(1, draw.scale(far)))
    else:
        shape = [MAX_TOKENS, draw.count(1, 3), draw.count(1, 3)]
    tokens, inputs, outputs = map(min, shape, limits)
    return tokens, inputs, outputs


def draw_keep(draw: Draw, config: Config, x: np.ndarray, storage: Storage) -> Keep:
    if storage == Storage.STRUCTURED and config.metadata != "bitmask":
        return TopN(draw.count(1, config.n), config.m)
    if config.dense_only or draw.chance(0.2):
        return Dense()
    if draw.chance(0.35):
        return Threshold(
            draw.among(0, abs(int(draw.choice(x[0]))), draw.scale(1 << config.score_bits))
        )
    m = draw.among(config.m, draw.power_of_two(1, config.m))
    return TopN(draw.count(1, m), m)


def draw_requantise(draw: Draw, config: Config, outputs: int, graded: bool = False) -> Requantise:
    """An output stage, mostly with a shift at which the result does not saturate."""
    weight_bits = config.lane_weight_bits - 1 if graded else config.weight_bits
    scale_bits, product_bits = draw.among(4, 16), config.act_bits + weight_bits
    fitting = product_bits + scale_bits - config.act_bits + draw.numpy.integers(-8, 3, outputs)
    return Requantise(
        bias=draw.values(outputs, draw.among(8, product_bits, 32)),
        scale=draw.values(outputs, scale_bits),
        shift=draw.among(fitting, fitting, draw.numpy.integers(0, MAX_SHIFT + 1, outputs)),
        relu=draw.chance(0.4),
    )


def draw_corrections(draw: Draw, config: Config, tokens: int, inputs: int) -> Corrections:
    one = 1 << SCALE_FRACTION_BITS
    uniform = draw.numpy.integers(0, draw.among(3, 1 << 16), inputs)
    # Between equal activations, factors that are a bit apart let any one bit decide.
    close = draw.getrandbits(16) ^ 1 << draw.numpy.integers(0, 16, inputs)
    choices = {
        "channel_factor": draw.among(uniform, close),
        "channel_shift": draw.values(inputs, draw.among(6, config.act_bits, 16)),
        "token_shift": draw.values(tokens, config.act_bits),
        "token_mean": True,
        "variance_limit": one + draw.scale(0xFFFF - one),
        "complement": True,
    }
    chosen = {name: value for name, value in choices.items() if draw.chance(0.4)}
    gain = draw.numpy.integers(0, 1 << 16, tokens) >> draw.among(0, draw.randrange(16))
    return Corrections(token_gain=gain, **chosen)


def draw_layer(draw: Draw, config: Config, size: str, storage: Storage | None = None) -> Layer:
    tokens, inputs, outputs = draw_shape(draw, config, size)
    x = draw.values((tokens, inputs), config.act_bits)
    w = draw.values((outputs, inputs), config.weight_bits)
    corrected = storage is None and config.has_corrections and draw.chance(0.4)
    if storage is None:
        packed = config.has_codec and not corrected and draw.chance(0.6)
        storage = Storage(draw.randint(1, max(Storage))) if packed else Storage.DENSE
    compressed = config.has_sparse_weights and draw.chance(0.5)
    if compressed:
        w = w * (draw.numpy.random(w.shape) < draw.numpy.random(inputs) * draw.among(0.05, 1, 5))
    staged = not config.sums_only and draw.chance(0.45)
    layer = Layer(
        x=x,
        w=w,
        keep=draw_keep(draw, config, x, storage),
        storage=storage,
        compressed_weights=compressed,
        corrections=draw_corrections(draw, config, tokens, inputs) if corrected else None,
        requantise=draw_requantise(draw, config, outputs) if staged else None,
    )
    if config.has_graded_weights:
        layer = _graded(draw, config, layer, size)
    return layer if draw.chance(0.1) else replace(layer, tiling=draw_tiling(draw, config, layer))


def _graded(draw: Draw, config: Config, layer: Layer, size: str) -> Layer:
    """Often gives the layer an absolute threshold, graded weights, or both."""
    x, keep, corrections = layer.x, layer.keep, layer.corrections
    if layer.storage == Storage.DENSE and draw.chance(0.7):
        given = corrections or draw_corrections(draw, config, *x.shape)
        corrections = replace(given, token_whole=draw.among(None, draw.numpy.random(len(x)) < 0.3))
    if corrections and draw.chance(0.3):
        keep = AbsoluteThreshold(draw_level(draw, config, x, corrections))
    layer = replace(layer, keep=keep, corrections=corrections)
    if x.shape[1] > MAX_INPUTS or draw.chance(0.35):
        return layer
    outputs, step = len(layer.w), config.graded_slots * config.pes
    if size in ("tiny", "usual") and draw.chance(0.6):
        most = step + 1 if size == "tiny" else draw.among(3 * step, 20 * GROUP)
        outputs = min(draw.count(1, most), config.max_outputs)
    return replace(
        layer,
        w=draw_matrix(draw, outputs, x.shape[1]),
        compressed_weights=False,
        grading=draw_grading(draw, config, x, keep, corrections),
        requantise=layer.requantise and draw_requantise(draw, config, outputs, graded=True),
    )


def draw_tiling(draw: Draw, config: Config, layer: Layer) -> Tiling:
    """A legal tiling: mostly of several tiles, with strips as narrow as one slot."""
    (tokens, inputs), step = (
        layer.x.shape,
        config.graded_slots if layer.grading else config.rows_per_word,
    )
    slots = layout.layer_slots(config, len(layer.w))
    tabled = layer.requantise or layer.corrections or layer.compressed_weights
    widest = min(slots, config.max_table_slots if tabled else config.max_slots)
    width = draw.count(1, draw.among(min(4, widest), widest))
    if width < slots:
        width = min(slots, max(step, width - width % step))
    room = config.tile_slots // width
    if layer.storage == Storage.COMPRESSED:
        room = min(room, COORDINATE_LIMIT // round_up(inputs, config.band))
    wanted = draw.count(1, max(1, tokens - 1)) if draw.chance(0.9) else tokens
    wanted = draw.among(wanted, 1 + draw.scale(wanted - 1)) if wanted < tokens else tokens
    return Tiling(min(wanted, room), width)
