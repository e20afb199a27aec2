"""Why does step 0.01 converge at home, when in the lecture everything down to 0.003 diverged?

The lecture's model had three weights and a final loss about ten times larger. Its set-up is not known,
but all of that is consistent with using only the two raw sepal columns.
"""

import lrcheck

X, y = lrcheck.datasets.iris()
setups = {"four standardised columns": lrcheck.datasets.standardized(X), "two raw sepal columns": X[:, :2]}
for name, columns in setups.items():
    found = lrcheck.sweep(columns, y, [0.01, 0.004, 0.003, 0.002, 0.001])
    loss = lrcheck.fit(columns, y, reduction="mean").loss
    print(f"With {name}, the critical step is {found.critical_step:.5g} and the mean loss {loss:.5f}.")
    for run in found:
        print(f"  step {run.step:g} {run.verdict}")
