"""A job as plain data, and its translation into a descriptor."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

from . import layout
from .config import Config, ceil_div
from .descriptor import Correction, JobKind, Operation, Output, Rule, Storage
from .keep import AbsoluteThreshold, Keep, Threshold, TopN
from .linear import LINEAR, STATISTICS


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
    row_inputs: int = 0
    """The channels in a row of dense X, if the job reads only the first of them."""


@dataclass(frozen=True, kw_only=True)
class Tables:
    """What the corrections unit reads. A table that is left out is neutral."""

    channel_address: int | None = None
    token_address: int | None = None
    row_sum_address: int | None = None
    complement: bool = False

    def fields(self) -> dict[str, int]:
        addresses = {
            Correction.CHANNELS: ("channel_address", self.channel_address),
            Correction.TOKENS: ("token_address", self.token_address),
            Correction.ROW_SUMS: ("row_sum_address", self.row_sum_address),
        }
        values = {"corrections": Correction.COMPLEMENT * self.complement}
        for flag, (name, address) in addresses.items():
            if address is not None:
                values |= {"corrections": values["corrections"] | flag, name: address}
        return values


@dataclass(frozen=True, kw_only=True)
class LinearJob:
    """One pass of the engine over X.

    A linear job writes ``P(X) @ W.T`` and a compress job ``P(X)`` in structured form. A mean or
    variance job writes the token records, each with a new shift or a new scale.
    """

    kind: ClassVar[JobKind] = LINEAR

    operation: Operation = Operation.LINEAR
    x: Operand
    keep: Keep
    tiling: Tiling
    y_address: int
    outputs: int = 0
    y_outputs: int = 0
    """The outputs in a row of Y, if the job writes only some of them."""
    weights: Mapping[str, int] = field(default_factory=dict)
    """The descriptor's fields that the weights' format sets, such as ``w_address``."""
    output: Output = Output.SUMS
    parameter_address: int = 0
    y_slots: int = 0
    """Values that a compress job stores for each block."""
    tables: Tables = Tables()
    variance_limit: int = 0

    def encode(self, config: Config, next_address: int | None = None) -> bytes:
        values = self._x_fields(config) | self._keep_fields(config) | self._y_fields(config)
        values |= self.tables.fields() | {"operation": self.operation, "y_address": self.y_address}
        return self.kind.encode(config, values, next_address)

    def panel(self, config: Config, outputs: range) -> "LinearJob":
        """The part of this job that computes one of ``layout.panels`` of dense weights."""
        if len(outputs) == self.outputs:
            return self
        slot, raw = outputs.start // config.pes, self.output == Output.SUMS

        def entry(address: int, size: int) -> int:
            return address + slot * layout.table_row_beats(config, size) * config.beat_bytes

        tables = self.tables
        if (row_sums := tables.row_sum_address) is not None:
            tables = replace(tables, row_sum_address=entry(row_sums, layout.ROW_SUM.itemsize))
        w_address = self.weights["w_address"] + slot * config.row_bytes * self.x.inputs
        return replace(
            self,
            outputs=len(outputs),
            y_outputs=self.y_outputs or self.outputs,
            weights={**self.weights, "w_address": w_address},
            y_address=self.y_address
            + outputs.start * (config.sum_bytes if raw else config.act_bytes),
            parameter_address=0
            if raw
            else entry(self.parameter_address, layout.PARAMETER.itemsize),
            tables=tables,
        )

    def _x_fields(self, config: Config) -> dict[str, int]:
        x, tile_tokens = self.x, self.tiling.tile_tokens
        stride = layout.x_stride(config, x.row_inputs or x.inputs)
        return {
            "storage": x.storage,
            "x_address": x.address,
            "payload_address": x.payload_address,
            "x_stride": stride if x.storage == Storage.DENSE else 0,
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
            case AbsoluteThreshold(level):
                return {"rule": Rule.ABSOLUTE, "threshold": level}
            case _:
                return {"rule": Rule.DENSE}

    def _y_fields(self, config: Config) -> dict[str, int]:
        if self.operation == Operation.COMPRESS:
            return {"y_spare": config.m - self.y_slots}
        if self.operation in STATISTICS:
            return {"y_stride": layout.token_stride(config), "variance_limit": self.variance_limit}
        slots, strip_slots = layout.layer_slots(config, self.outputs), self.tiling.strip_slots
        return {
            "w_stride": layout.w_stride(config, self.outputs),
            "y_stride": layout.y_stride(
                config, self.y_outputs or self.outputs, self.output != Output.SUMS
            ),
            "output": self.output,
            "parameter_address": self.parameter_address,
            "last_strip": ceil_div(slots, strip_slots) - 1,
            "last_slot": strip_slots - 1,
            "tail_last_slot": (slots - 1) % strip_slots,
            "tail_last_lane": (self.outputs - 1) % config.pes,
            **self.weights,
        }
