"""Cheap models fitted to rigorous results."""
