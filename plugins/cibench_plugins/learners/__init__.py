"""Regressors with `fit(z, y)` and `predict(z)`, and the stack that combines them."""
