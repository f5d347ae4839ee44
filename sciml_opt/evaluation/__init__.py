"""The only way to the rigorous model, and the record of every call."""
