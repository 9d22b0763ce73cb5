"""One measurement, in a process of its own: ``python -m fiberloom.sweep FOLDER``."""

import json
import os
import signal
import sys
from pathlib import Path
from threading import Thread

from ..base.errors import FiberloomError
from ..base.files import write_text
from .measure import FAILED, Measurement, decode, measure
from .model.tasks import TASKS
from .runners import LAYER, OUTCOME, REQUEST


def _measure(folder: Path) -> Measurement:
    task, stamp = decode((folder / REQUEST).read_text(encoding="utf-8"), *TASKS)
    if (ours := task.stamp()) != stamp:
        theirs, here = (", ".join(each.values()) for each in (stamp, ours))
        raise FiberloomError(f"the sweep began with fiberloom {theirs}, and this worker has {here}")
    return measure(task, folder / LAYER)


def _end_with_the_sweep() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _main(folder: Path) -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # ends its tools too
    Thread(target=_end_with_the_sweep, daemon=True).start()
    try:
        outcome = _measure(folder)
    except FiberloomError as error:
        outcome = {"status": FAILED, "message": str(error)}
    write_text(folder / OUTCOME, json.dumps(outcome))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
