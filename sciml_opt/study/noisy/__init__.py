"""Studies of a model whose outputs differ from call to call. The goal is in their means."""
