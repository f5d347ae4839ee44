"""Testing a frozen surrogate against the rigorous model, with a stated error rate."""
