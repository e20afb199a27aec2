"""Nine step sizes on standardised iris, beside Newton and scikit-learn."""

import lrcheck

X, y = lrcheck.datasets.iris(standardize=True)
steps = [0.1, 0.01, 0.008, 0.006, 0.004, 0.003, 0.002, 0.001, 0.0005]
found = lrcheck.sweep(X, y, steps, stop_on_rise=True)
print(found, found[0].reason, lrcheck.compare(X, y, ["newton", "sklearn"]), sep="\n\n")
