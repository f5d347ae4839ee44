"""Sparse polynomial chaos, on its own and as the trend of Kriging."""
