"""What makes an algebra job's descriptor invalid, besides a one in a bit it does not have."""

from typing import Any

from ...spec.algebra import Combine, Target


def broken_rules(job: Any) -> list[Any]:
    summing = job.combine.matches(Combine.ADD, Combine.SUBTRACT)
    return [job.target > max(Target), job.scatter & summing]
