"""Dense operands as the bytes that ``spec.layout`` describes, and results back from them."""

import numpy as np

from ..spec import layout
from ..spec.config import Config
from ..spec.requantise import Requantise


def _padded_rows(rows: np.ndarray, length: int) -> np.ndarray:
    """``rows`` with zeros added to the last axis."""
    padded = np.zeros((*rows.shape[:-1], length), rows.dtype)
    padded[..., : rows.shape[-1]] = rows
    return padded


def _by_slot(values: np.ndarray, config: Config, row_length: int) -> np.ndarray:
    """``[..., outputs]`` as a row of ``row_length`` for each slot, the rows end to end."""
    slots = layout.layer_slots(config, values.shape[-1])
    rows = _padded_rows(values, slots * config.pes).reshape(*values.shape[:-1], slots, config.pes)
    return _padded_rows(rows, row_length).reshape(*values.shape[:-1], -1)


def activation_image(x: np.ndarray, config: Config) -> bytes:
    values = x.astype(layout.integer_type(config.act_bytes))
    return _padded_rows(values, layout.x_stride(config, x.shape[1]) // config.act_bytes).tobytes()


def weight_image(w: np.ndarray, config: Config) -> bytes:
    """``w`` is ``[outputs, inputs]``. One image serves every tiling and keep rule."""
    size = config.weight_bits // 8
    fibers = _by_slot(w.T.astype(layout.integer_type(size)), config, config.row_bytes // size)
    return _padded_rows(fibers, layout.w_stride(config, len(w)) // size).tobytes()


def parameter_image(requantise: Requantise, config: Config) -> bytes:
    entries = np.zeros(len(requantise.bias), layout.PARAMETER)
    for name in ("bias", "scale", "shift"):
        entries[name] = getattr(requantise, name)
    row_length = config.parameter_row_beats * config.beat_bytes // entries.itemsize
    return _by_slot(entries, config, row_length).tobytes()


def read_rows(image: bytes, tokens: int, channels: int, size: int) -> np.ndarray:
    """The int64 ``[tokens, channels]`` in an image of padded rows of ``size``-byte integers."""
    rows = np.frombuffer(image, layout.integer_type(size)).reshape(tokens, -1)
    return rows[:, :channels].astype(np.int64)
