"""The Incremental Gaussian Mixture Network as scikit-learn estimators."""
