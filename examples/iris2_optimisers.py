"""Powell, CG, BFGS and Newton on versicolor against virginica, and what each predicts."""

import lrcheck

X, y = lrcheck.datasets.iris2()
rows = lrcheck.compare(X, y, ["powell", "cg", "bfgs", "newton"], l2=1, penalize_intercept=True)
print(rows, end="\n\n")
flowers = [[5.9, 2.8, 4.3, 1.3], [6.3, 2.8, 4.9, 1.6], [6.6, 3.0, 5.6, 2.0]]
for row in rows:
    chances = row.fit.predict_proba(flowers)[:, 1].round(4)
    print(f"{row.method:7} accuracy {(row.fit.predict(X) == y).mean():.2f}, P(versicolor) {chances}")
