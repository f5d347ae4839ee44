"""Every feature beside the peers that do its job: python experiments/peers.py [JOB ...]. It resumes.

Each contestant has a new process and one thread. A cell gives processor seconds, the loss (lower is better) and the
process's peak memory. The ratio is to the fastest peer whose loss is within 1.5 times the best peer's.
"""

import contextlib
import io
import os
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from harness import Ledger, table
from peer_jobs import JOBS


def usage():
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(part.ru_utime + part.ru_stime for part in (own, children)), max(
        own.ru_maxrss, children.ru_maxrss
    )


def contest(job, size, name):
    """A contestant that is a pair has an untimed first half, which gives the arguments of the second."""
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        for own in filter(None, (JOBS[job][-1], size)):
            contestants, loss = job(own)
            prepare, work = found if isinstance(found := contestants[name], tuple) else (tuple, found)
            arguments, start = prepare(), usage()[0]
            result, (end, peak) = work(*arguments), usage()
        return end - start, float(loss(result)), peak / 1024


def apart(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(contest, *arguments).result()


def rows(jobs):
    ledger = Ledger("peers")
    for job in jobs:
        sizes, unit, loss, _ = JOBS[job]
        for size in sizes:
            found = {
                name: ledger.get((job.__name__, size, name), apart, job, size, name) for name in job(size)[0]
            }
            cells = {name: "{:.2g} s, {:.3g}, {:.0f} MB".format(*figures) for name, figures in found.items()}
            peers = {name: figures for name, figures in found.items() if not name.startswith("ours")}
            best = min(figures[1] for figures in peers.values())
            rival = min(
                (name for name in peers if peers[name][1] <= 1.5 * best), key=lambda name: peers[name][0]
            )
            for name in (name for name in found if name not in peers):
                title = f"{job.__name__.replace('_', ' ')}, {size:,} {unit}{name.removeprefix('ours')}"
                yield (
                    title,
                    loss,
                    cells[name],
                    f"{rival}: {cells[rival]}",
                    f"{peers[rival][0] / found[name][0]:.1f}x",
                )


if __name__ == "__main__":
    os.environ |= dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "OPENTURNS_NUM_THREADS"], "1"
    )
    chosen = [job for job in JOBS if job.__name__ in sys.argv[1:] or not sys.argv[1:]]
    table(["job", "loss", "sciml_opt", "peer", "faster"], rows(chosen))
