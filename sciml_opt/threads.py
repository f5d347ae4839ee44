"""Running small linear algebra on one thread."""

import contextlib
import functools
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

# Below this many rows a second thread gains nothing, and on a machine that is busy with the user's solver
# the threads' waiting for each other makes the work several times slower.
_WORTH_THREADS = 600


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def threads_for(rows: int) -> Iterator[None]:
    """The thread counts are put back on the way out."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(before if rows >= _WORTH_THREADS else 1)
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(before)
