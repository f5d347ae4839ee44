"""Studies of a deterministic model with no uncertain input."""
