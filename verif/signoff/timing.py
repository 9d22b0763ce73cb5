"""Pins the cycles and counters of two small builds, so that a mutant that only slows one fails.

After a deliberate change to the design or the stimulus, run this module to pin them again.
"""

import json
from pathlib import Path

from ...base.errors import CheckError
from ...base.files import write_text
from .campaign import THOROUGH, tally_of
from .episode import Episode, Tally

PINNED = [episode for batch in THOROUGH for episode in batch.episodes]
_FILE = Path(__file__).with_suffix(".json")


class TimingError(CheckError):
    """Every result was right, but some counter was not the pinned one."""


def pinned(episode: Episode) -> tuple[int, str]:
    """The cycles that are pinned for the episode, and the digest of its counters."""
    cycles, digest = json.loads(_FILE.read_bytes())[str(episode)]
    return cycles, digest


def check_timing(episode: Episode, tally: Tally) -> None:
    if (tally.counts["cycles"], tally.timing) != pinned(episode):
        raise TimingError(
            f"seed {episode}: the counters differ from those in {_FILE.name}, with "
            f"{tally.counts['cycles']:,} cycles for {pinned(episode)[0]:,}. "
            f"If that is meant, run `python -m {__name__}`"
        )


if __name__ == "__main__":
    tallies = {str(episode): tally_of(episode) for episode in PINNED}
    lines = (f'  "{seed}": [{t.counts["cycles"]}, "{t.timing}"]' for seed, t in tallies.items())
    write_text(_FILE, "{\n" + ",\n".join(lines) + "\n}\n")
