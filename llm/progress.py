"""Progress through a slow loop, as lines of the log."""

import logging
import time
from collections.abc import Iterator
from typing import Any

QUIET_SECONDS = 10

log = logging.getLogger(__name__)


def counting(items: Any, label: str, *, done: int = 0) -> Iterator[Any]:
    """Yields ``items[done:]``, and says now and then how far it is and how long is left."""
    start = spoke = time.monotonic()
    for index in range(done, len(items)):
        now = time.monotonic()
        if index == done:
            log.info("%s %d of %d", label, index + 1, len(items))
        elif now - spoke >= QUIET_SECONDS:
            spoke, left = now, (now - start) / (index - done) * (len(items) - index)
            log.info("%s %d of %d, about %.0f s left", label, index + 1, len(items), left)
        yield items[index]
