"""The race of `python -m lrcheck.bench`, by default on Gaussian columns of many shapes and kinds."""

from lrcheck.bench.__main__ import main

TABLE = """
    150x4 400x8:correlated 400x8:unscaled:F
    10000x20 10000x20:correlated:F 10000x20:unscaled 10000x20:sorted:F 10000x20:rare 10000x20:dummies:F
    10000x300 10000x300:correlated:F 30000x300:dummies
    100000x50 100000x50:correlated:F 100000x50:unscaled 100000x50:sorted:F 100000x50:rare 100000x50:dummies:F
    100000x300 1000000x20 1000000x20:plain:F 1000000x20:rare
"""

if __name__ == "__main__":
    main(TABLE.split())
