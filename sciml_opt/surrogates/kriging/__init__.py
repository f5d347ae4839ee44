"""Kriging on GPyTorch kernels and means, with a fitting path tuned for deterministic simulators."""
