"""A job as plain data, and its translation into a descriptor."""

from dataclasses import dataclass

from . import descriptor, layout
from .config import Config, ceil_div
from .descriptor import Operation, Output, Rule, Storage
from .keep import Keep, Threshold, TopN


@dataclass(frozen=True)
class Tiling:
    """How a job is cut to fit the accumulators."""

    tile_tokens: int
    """Tokens that share each fetch of weights."""
    strip_slots: int
    """Outputs that each lane computes in one pass over X."""


@dataclass(frozen=True, kw_only=True)
class Operand:
    """Activations in memory."""

    tokens: int
    inputs: int
    address: int
    """Dense X, or the segment array."""
    storage: Storage = Storage.DENSE
    payload_address: int = 0
    slots: int | None = None
    """Values stored for each block, if structured."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """``Y = P(X) @ W.T``, or with no outputs, ``P(X)`` written in structured form."""

    x: Operand
    keep: Keep
    tiling: Tiling
    y_address: int
    outputs: int = 0
    w_address: int = 0
    output: Output = Output.SUMS
    parameter_address: int = 0
    y_slots: int | None = None
    """Values that a compress job stores for each block."""

    def encode(self, config: Config, next_address: int | None = None) -> bytes:
        values = self._x_fields(config) | self._keep_fields(config) | self._y_fields(config)
        if next_address is not None:
            values |= {"chained": 1, "next": next_address}
        return descriptor.encode(values, config)

    def _x_fields(self, config: Config) -> dict[str, int]:
        x, tile_tokens = self.x, self.tiling.tile_tokens
        return {
            "storage": x.storage,
            "x_address": x.address,
            "payload_address": x.payload_address,
            "x_stride": layout.x_stride(config, x.inputs) if x.storage == Storage.DENSE else 0,
            "x_spare": config.m - (x.slots or config.m),
            "last_channel": x.inputs - 1,
            "last_tile": ceil_div(x.tokens, tile_tokens) - 1,
            "last_token": tile_tokens - 1,
            "tail_last_token": (x.tokens - 1) % tile_tokens,
        }

    def _keep_fields(self, config: Config) -> dict[str, int]:
        match self.keep:
            case TopN(n, m):
                return {"rule": Rule.TOP_N, "last_rank": n - 1, "last_offset": m - 1}
            case Threshold(level):
                highest = (1 << config.score_bits) - 1
                return {"rule": Rule.THRESHOLD, "threshold": min(level, highest)}
            case _:
                return {"rule": Rule.DENSE}

    def _y_fields(self, config: Config) -> dict[str, int]:
        if self.y_slots is not None:
            return {
                "operation": Operation.COMPRESS,
                "y_address": self.y_address,
                "y_spare": config.m - self.y_slots,
            }
        slots, strip_slots = layout.layer_slots(config, self.outputs), self.tiling.strip_slots
        return {
            "w_address": self.w_address,
            "w_stride": layout.w_stride(config, self.outputs),
            "y_address": self.y_address,
            "y_stride": layout.y_stride(config, self.outputs, self.output != Output.SUMS),
            "output": self.output,
            "parameter_address": self.parameter_address,
            "last_strip": ceil_div(slots, strip_slots) - 1,
            "last_slot": strip_slots - 1,
            "tail_last_slot": (slots - 1) % strip_slots,
            "tail_last_lane": (self.outputs - 1) % config.pes,
        }
