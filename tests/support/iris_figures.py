"""The published optimum of standardised iris, and the updates that each step takes."""

IRIS_OPTIMUM = [-20.1018028, -2.03454941, -2.90225059, 16.59009858, 13.89184339]
IRIS_COUNTS = {
    0.1: 2,
    0.01: 25_900,
    0.008: 30_384,
    0.006: 37_187,
    0.004: 49_054,
    0.003: 59_361,
    0.002: 77_006,
    0.001: 117_305,
    0.0005: 173_410,
}
