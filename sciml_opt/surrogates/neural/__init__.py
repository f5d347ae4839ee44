"""Multilayer perceptrons: tuned by Hyperband, finished by Levenberg-Marquardt."""
