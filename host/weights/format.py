"""What the host needs of a weight format. A new one is a subclass, and an entry in ``FORMATS``."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...golden.graded import GradedMatrix
from ...spec.config import Config
from ...spec.descriptor import Storage
from ...spec.memory import REFERENCE, Memory
from ...spec.tiling import FetchCost, Workload

Matrix = np.ndarray | GradedMatrix
"""W, ``[outputs, inputs]``. The graded format takes the second kind, and the others the first."""


class Use(NamedTuple):
    """A typical job on a matrix. It only tunes the layout: any job may run on any layout."""

    tokens: int = 1
    density: float = 1.0
    """The share of the activations that survive."""
    memory: Memory = REFERENCE
    storage: Storage = Storage.DENSE

    def workload(self, outputs: int, inputs: int) -> Workload:
        return Workload(
            tokens=self.tokens,
            inputs=inputs,
            outputs=outputs,
            density=self.density,
            storage=self.storage,
            memory=self.memory,
        )


class WeightFormat(ABC):
    """An instance is the format with its settings, such as the width of a strip."""

    name: ClassVar[str]
    unit: ClassVar[str | None] = None
    """The optional unit that reads it."""
    exact: ClassVar[bool] = True
    """Whether it holds every weight unchanged. ``auto`` chooses among those that do."""
    panel_slots: int | None = None
    """The width of the panels that it cuts W into, each of which takes a job."""

    @classmethod
    @abstractmethod
    def candidates(cls, w: Any, config: Config, use: Use) -> Sequence["WeightFormat"]:
        """The settings that are worth costing for ``w``, which is ``[outputs, inputs]``."""

    @property
    @abstractmethod
    def cost(self) -> FetchCost:
        """What a fiber costs, for the tiler."""

    @abstractmethod
    def pack(self, w: Any, config: Config) -> dict[str, bytes]:
        """The arrays that hold ``w``, by name."""

    @abstractmethod
    def descriptor_fields(self, addresses: Mapping[str, int]) -> dict[str, int]:
        """The fields that point a job at the arrays of :meth:`pack`, given their addresses."""

    @abstractmethod
    def multiplies(self, w: Any) -> np.ndarray:
        """For each input channel, the multiplies that one survivor takes."""
