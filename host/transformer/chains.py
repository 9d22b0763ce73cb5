"""A model's chains, whose steps are those of :mod:`fiberloom.golden.transformer.sequence`."""

from dataclasses import replace

import numpy as np

from ...golden.transformer.model import QuantisedModel
from ...golden.transformer.vector import CANDIDATE
from ...spec.indexing import Index, Limits
from ...spec.vector import FLOAT_BYTES, MOST_CANDIDATES, Combine, Function, XFormat, YFormat
from ..program import Program
from .attention import Attention, CacheLayout
from .projections import SUM_BYTES, Projector
from .steps import Step, Tile, View
from .store import Store

_EMBEDDING_BYTES = 2


class Variables:
    """What outlives a chain. No variable needs initial contents."""

    def __init__(self, model: QuantisedModel, store: Store) -> None:
        self.program = program = Program(store.config)
        vocabulary = model.architecture.vocabulary
        self.candidate_count = min(MOST_CANDIDATES, vocabulary)
        self.candidates = program.variable("candidates", self.candidate_count * CANDIDATE.itemsize)
        self.logits = program.variable("logits", vocabulary * FLOAT_BYTES)
        self.head_sums = program.variable("head.sums", vocabulary * SUM_BYTES)
        self.head_reach = program.variable("head.reach", FLOAT_BYTES)
        self.cache_layout = CacheLayout(model, store.config)
        self.caches = [
            self.cache_layout.add(program, f"cache.{n}") for n in range(len(model.blocks))
        ]


def build_chains(
    model: QuantisedModel, store: Store, variables: Variables, tile: int
) -> dict[str, list[Step]]:
    """A prompt's tokens need only their keys and values of the last block, but for the last one."""
    last = len(model.blocks) - 1
    decode, prefill, tail, logits = (_Pass(model, store, variables, n) for n in (1, tile, 1, 1))
    for each in (decode, prefill):
        each.embed()
        for index in range(last):
            each.block(index)
    prefill.store_keys(last)
    tail.take_last(prefill.hidden)
    for each in (decode, tail):
        each.block(last)
        each.head()
    logits.write_logits()
    return {
        "decode": decode.tile.steps,
        "prefill": prefill.tile.steps,
        "prefill_last": prefill.tile.steps + tail.tile.steps,
        "logits": logits.tile.steps,
    }


class _Pass:
    """A tile's way through the model."""

    def __init__(
        self, model: QuantisedModel, store: Store, variables: Variables, tokens: int
    ) -> None:
        self.model, self.store, self.variables = model, store, variables
        self.shape, self.tile = model.architecture, Tile(tokens)
        self.projector = Projector(model, store, self.tile)
        self.attention = Attention(model, store, self.tile)
        self.hidden = self.tile.floats("hidden", self.shape.width)

    def embed(self) -> None:
        """These steps come first and hold the limits, so a fault leaves the cache as it was."""
        model, tile, row = self.model, self.tile, self.shape.width * _EMBEDDING_BYTES
        size = self.shape.vocabulary * row
        table = self.store.constant("embeddings", size, np.asarray(model.embeddings).tobytes)
        limits = Limits(
            last_position=model.context - 1,
            last_token=tile.tokens - 1,
            last_id=self.shape.vocabulary - 1,
        )
        for token in range(tile.tokens):
            x, y = View(table, moves=(Index.TOKEN + token, row)), self.hidden.at(token * 2 * row)
            lookup = {"x": x, "x_format": XFormat.BFLOAT16, "y": y}
            tile.vector("embed", self.shape.width, each_token=False, **lookup)
            tile.steps[-1] = replace(tile.steps[-1], limits=limits)

    def take_last(self, hidden: View) -> None:
        x = hidden._replace(moves=(Index.LAST_TOKEN, hidden.token))
        self.tile.vector("embed", self.shape.width, x=x, y=self.hidden)

    def store_keys(self, index: int) -> None:
        self.tile.block = index
        x = self.projector.measure(self.model.blocks[index].attention, self.hidden)
        self.attention.append(self.variables.caches[index], self.projector.multiply(x, [1, 2]), 0)

    def block(self, index: int) -> None:
        block, cache = self.model.blocks[index], self.variables.caches[index]
        tile, width, inner = self.tile, self.shape.width, self.shape.inner
        measure, multiply = self.projector.measure, self.projector.multiply
        residual = {"combine": Combine.PLUS_OTHER, "other": self.hidden, "y": self.hidden}
        tile.block = index

        projected = multiply(measure(block.attention, self.hidden), [0, 1, 2])
        queries = self.attention.append(cache, projected, self.shape.heads)
        attended = measure(block.output, *self.attention.attend(cache, queries))
        tile.vector("residual", width, **multiply(attended, [0]), **residual)

        x = measure(block.mlp, self.hidden)
        gated, peak = tile.floats("gated", inner), tile.floats("gated.peak")
        silu = {"function": Function.SIGMOID, "combine": Combine.TIMES_INPUT}
        tile.vector("silu", inner, **multiply(x, [0]), **silu, y=gated)
        product = {"combine": Combine.TIMES_OTHER, "other": gated}
        tile.vector("silu", inner, **multiply(x, [1]), **product, y=gated, peak=peak)
        tile.vector(
            "residual", width, **multiply(measure(block.down, gated, peak), [0]), **residual
        )

    def head(self) -> None:
        variables, self.tile.block = self.variables, None
        x = self.projector.measure(self.model.head, self.hidden, reach=View(variables.head_reach))
        self.tile.vector(
            "candidates",
            self.shape.vocabulary,
            **self.projector.multiply(x, [0], View(variables.head_sums)),
            y=View(variables.candidates),
            y_format=YFormat.CANDIDATES,
            candidates=variables.candidate_count,
        )

    def write_logits(self) -> None:
        sums, reach = View(self.variables.head_sums), View(self.variables.head_reach)
        outputs = self.projector.outputs(self.model.head.projections, sums, reach)
        self.tile.vector("logits", self.shape.vocabulary, **outputs, y=View(self.variables.logits))
