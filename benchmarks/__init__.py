"""asv runs these against old commits too. One that has no `lrcheck.bench` borrows the checkout's."""

from importlib.util import find_spec
from pathlib import Path

import lrcheck

if find_spec("lrcheck.bench") is None:
    lrcheck.__path__.append(str(Path(__file__).parents[1] / "lrcheck"))
