"""What the long comparisons share: results that survive a restart, and a clock."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ.get("SCIML_OPT_RESULTS", "out/experiments"))


class Ledger:
    """One line of JSON for each finished case. Delete the file to measure afresh."""

    def __init__(self, name):
        FOLDER.mkdir(parents=True, exist_ok=True)
        self.path = FOLDER / f"{name}.jsonl"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.rows = {tuple(key): value for key, value in map(json.loads, lines)}

    def get(self, key, measure, *arguments):
        if key not in self.rows:
            self.rows[key] = measure(*arguments)
            with self.path.open("a") as file:
                file.write(json.dumps([key, self.rows[key]]) + "\n")
        return self.rows[key]


def timed(function, *arguments, **options):
    """Its result and its processor seconds, which other work on the machine hardly changes."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def start_up(imports):
    """Processor seconds for a new process to import these modules."""
    code = f"import time, {imports}; print(time.process_time())"
    paths = os.pathsep.join(sys.path)
    return float(
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": paths})
    )


def one_thread():
    import threadpoolctl
    import torch

    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)


def table(header, rows):
    """Markdown, a row at a time."""
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
