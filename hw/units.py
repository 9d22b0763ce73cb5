"""The one place where optional units join the engine."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..spec.config import Config
from ..spec.kinds import plugged_kind
from .algebra.unit import AlgebraDatapath
from .linear.corrections.unit import CorrectedScoring
from .linear.datapath import LinearDatapath
from .linear.scoring import Scoring
from .linear.weights.compressed.format import CompressedWeights
from .linear.weights.dense import DenseWeights
from .linear.weights.format import WeightFormat
from .linear.weights.graded.format import GradedWeights
from .linear.weights.graded.grader import GradedScoring
from .shell.extension import Extension
from .shell.socket import Datapath
from .transformer.shell.extension import ModelExtension
from .transformer.vector.unit import VectorDatapath

_UNIT_DATAPATHS: list[type[Datapath]] = [AlgebraDatapath, VectorDatapath]


def weight_format(config: Config) -> WeightFormat:
    plain = CompressedWeights(config) if config.has_sparse_weights else DenseWeights(config)
    return GradedWeights(plain) if config.has_graded_weights else plain


def _scoring(config: Config) -> Scoring:
    if config.has_graded_weights:
        return GradedScoring(config)
    return CorrectedScoring(config) if config.has_corrections else Scoring(config)


def datapaths(config: Config) -> list[Datapath]:
    """The datapaths that run the build's kinds of job."""
    others = [path(config) for path in _UNIT_DATAPATHS if path.kind.unit in config.units]
    return [LinearDatapath(config, weight_format(config), _scoring(config)), *others]


def extension(config: Config) -> Extension:
    return ModelExtension(config) if config.has_transformer else Extension()


@contextmanager
def plugged(datapath: type[Datapath]) -> Iterator[None]:
    """Within this, a build may name the unit of a datapath from outside this package."""
    with plugged_kind(datapath.kind):
        _UNIT_DATAPATHS.append(datapath)
        try:
            yield
        finally:
            _UNIT_DATAPATHS.remove(datapath)
