"""``python -m fiberloom.cli``, for where the ``fiberloom`` script is not on ``PATH``."""

import sys

from .main import main

if __name__ == "__main__":
    sys.exit(main())
