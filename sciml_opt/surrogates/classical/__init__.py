"""Surrogates on scikit-learn and SciPy, tuned by cross-validation and stored as plain arrays."""
