"""``fiberloom doctor``."""

import argparse

from ..api.doctor import doctor
from .output import emit, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(args: argparse.Namespace) -> None:
    result = doctor()
    findings = [*result.tools, *result.packages]
    rows = [(f.name, f.version or "missing", f.purpose, f.location or "") for f in findings]
    remedies = dict.fromkeys(f"- {finding.remedy}." for finding in findings if finding.remedy)
    emit(
        args,
        result,
        f"fiberloom {result.version} on Python {result.python}; cache in {result.cache}",
        table(rows, ("tool", "version", "for", "from")),
        "\n".join(remedies) or "Nothing is missing.",
    )
