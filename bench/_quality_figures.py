"""What the quality page measures, the paper's figures, and the statistics that compare them."""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

MODEL, BLOCK = "HuggingFaceTB/SmolLM2-135M", 15
TASKS = {"arc_easy": "ARC-Easy", "boolq": "BoolQ", "piqa": "PIQA", "winogrande": "WinoGrande"}
ITEMS = 200
PATTERNS = {
    **{pattern: pattern for pattern in ("2:4", "4:8", "8:16", "16:32")},
    "50%": "50 % zeros",
    "30%": "70 % zeros",
}
METHODS = {
    "act": "ACT",
    "clact": "CLACT",
    "amber": "Amber",
    "d-pts": "D-PTS",
    "s-pts": "S-PTS",
    "l-pts+ls": "L-PTS + LS",
    "var": "VAR",
    "r-sparse:64": "R-Sparse 64",
    "norm+permute": "Norm + permutation",
    "wt": "WT",
}
GRID = [f"{pattern} {method}" for method in METHODS for pattern in PATTERNS]
VARIANTS = [f"8:16 {method}" for method in ("norm", "d-pts-mean", "s-pts-scalar", "l-pts")]
EXACT = ["top:50% act", "top:30% act"]
TUNED = ["tuned 0.5", "tuned 0.75"]
ALONE = [f"only {name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]

ON_THE_RTL = ["dense", *TUNED, *GRID, *VARIANTS]
SETTINGS = [*ON_THE_RTL, *EXACT, *ALONE]
INTEGER = ["dense", "tuned 0.75"]
"""The comparison with llama.cpp scores the settings at half density in integers."""
WHOLE_STEP = ["dense", "8:16 act", "tuned 0.5"]
PROMPT = "Once upon"
ON_THE_LAYER = ["act", "amber", "clact+d-pts", "amber+s-pts+var", "amber+d-pts-mean+var"]
LAYER_TOKENS = (1, 64)
ON_THE_TASKS = ["dense", "2:4 act", "8:16 act", "16:32 act", "8:16 wt", "tuned 0.5"]

PAPER_DROP = {"2:4 act": 14.35, "8:16 act": 7.38, "16:32 act": 5.40}
PAPER_PERPLEXITY = {"dense": 7.21, "2:4 act": 16.61, "8:16 act": 10.32}
PAPER_SPEED_UP = 1.6


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    """One standard error."""

    @classmethod
    def mean_of(cls, values: np.ndarray) -> "Estimate":
        return cls(float(values.mean()), float(values.std(ddof=1) / len(values) ** 0.5))

    @property
    def sign(self) -> int:
        """0 within two standard errors of zero."""
        return int(np.sign(self.value)) if abs(self.value) > 2 * self.error else 0

    def __str__(self) -> str:
        return f"{self.value:.1f} ± {self.error:.1f}"


@dataclass(frozen=True)
class Figures:
    """Each by setting."""

    integer: dict[str, Any]
    speed_ups: dict[str, float]
    """Of the decoder alone."""
    steps: dict[str, dict[str, int]]
    """The cost of a whole decode step."""
    layer_cycles: dict[str, list[int]]
    perplexity: dict[str, Any]
    accuracy: dict[str, dict[str, list[bool]]]
    """By task first."""

    @property
    def tasks(self) -> list[str]:
        """Those measured for every setting."""
        return [task for task in TASKS if set(ON_THE_TASKS) <= self.accuracy[task].keys()]

    def perplexity_of(self, setting: str, integer: bool = False) -> float:
        """NaN if it has not been measured."""
        results = self.integer if integer else self.perplexity
        return float(np.exp(np.mean(results[setting]["losses"]))) if setting in results else nan

    def step_speed_up(self, setting: str) -> float:
        return self.steps["dense"]["cycles"] / self.steps[setting]["cycles"]

    def loss_gap(self, setting: str, other: str) -> Estimate:
        """The log of the ratio of their perplexities, paired by stretch of text."""
        losses = (self.perplexity[each]["losses"] for each in (setting, other))
        return Estimate.mean_of(np.subtract(*losses))

    def score(self, setting: str, task: str) -> Estimate:
        return Estimate.mean_of(100 * np.array(self.accuracy[task][setting]))

    def drop(self, setting: str, other: str = "dense") -> Estimate:
        """How far below ``other``, in percent of dense, as a mean of the tasks; paired by item."""
        drops = [
            Estimate.mean_of(
                np.subtract(self.accuracy[task][other], self.accuracy[task][setting], dtype=float)
                * (100 / np.mean(self.accuracy[task]["dense"]))
            )
            for task in self.tasks
        ]
        error = np.linalg.norm([drop.error for drop in drops]) / len(drops)
        return Estimate(float(np.mean([drop.value for drop in drops])), float(error))
