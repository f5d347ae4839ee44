"""Moments, worst cases and Sobol indices of a surrogate under uncertain inputs."""
