"""What a build costs in quality, and the limits on that loss when a grid sets none."""

from collections.abc import Sequence
from dataclasses import dataclass

from .quality import Quality, rank
from .rows import Row

# On SmolLM2-135M, plain 2:4 is just inside both: 4.9 times the dense perplexity, and an error of
# 0.29 on the bundled layer. Keeping 30 % of X, or pruning W to 2:4, is outside both.
MOST_PERPLEXITY_RATIO = 5
MOST_LAYER_ERROR = 0.33

_REMEDY = "give the grid quality files from evaluate"


@dataclass(frozen=True, kw_only=True)
class QualityCost:
    """One row's quality beside the unpruned model's. None is a figure that was not measured."""

    layer_error: float | None = None
    perplexity: float | None
    dense_perplexity: float | None
    accuracy: float | None = None
    dense_accuracy: float | None = None

    def __str__(self) -> str:
        parts = []
        if self.perplexity is not None:
            dense = _against(self.dense_perplexity and f"{self.dense_perplexity:,.1f}")
            parts.append(f"perplexity {self.perplexity:,.1f} ({dense})")
        if self.accuracy is not None:
            dense = _against(self.dense_accuracy and percent(self.dense_accuracy))
            parts.append(f"accuracy {percent(self.accuracy)} ({dense})")
        remedy = "" if parts else f" The whole model's loss is not known: {_REMEDY}."
        if self.layer_error is not None:
            parts.append(f"an error of {percent(self.layer_error)} in this layer's result")
        if not parts:
            return f"Its cost in quality was not measured: {_REMEDY}."
        return f"Its cost in quality: {'; '.join(parts)}.{remedy}"


def quality_cost(row: Row, qualities: Sequence[Quality]) -> QualityCost:
    unpruned = (each for each in qualities if each.is_dense)
    dense = min(unpruned, key=lambda each: rank(each.perplexity, each.accuracy), default=None)
    return QualityCost(
        layer_error=row.layer_error,
        perplexity=row.perplexity,
        dense_perplexity=dense.perplexity if dense else None,
        accuracy=row.accuracy,
        dense_accuracy=dense.accuracy if dense else None,
    )


def why_ruinous(row: Row, qualities: Sequence[Quality]) -> str | None:
    """Which default limit the row is over. A score beside the dense model's outweighs one layer."""
    if row.perplexity is not None:
        best = min(each.perplexity for each in qualities if each.perplexity is not None)
        if row.perplexity > MOST_PERPLEXITY_RATIO * best:
            return (
                f"perplexity {row.perplexity:,.1f} is over the default limit of "
                f"{MOST_PERPLEXITY_RATIO} times the best, {best:,.1f}"
            )
        if quality_cost(row, qualities).dense_perplexity is not None:
            return None
    if row.layer_error is not None and row.layer_error > MOST_LAYER_ERROR:
        return f"layer_error {row.layer_error:.3g} is over the default limit of {MOST_LAYER_ERROR}"
    return None


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def _against(dense: object) -> str:
    return f"dense {dense}" if dense else "no dense score was given"
