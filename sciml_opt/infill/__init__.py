"""Scoring candidate points for the next rigorous call. Nothing here evaluates or fits a surrogate."""
