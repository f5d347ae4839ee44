"""Optimisers for cheap, batched functions. They know nothing of surrogates."""
