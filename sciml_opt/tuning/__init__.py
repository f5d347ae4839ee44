"""Hyperband, for any model that can be trained a little at a time."""
