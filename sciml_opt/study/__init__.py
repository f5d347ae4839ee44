"""The one study loop: sample, fit, search, refine and certify, as ask and tell over a journal."""
