"""Properties of a logistic regression, and the causes of their failures."""
