"""Time each phase of a default training call on one thread and on more. It needs an idle machine.

With n threads, a phase's serial part is estimated as (n * wall time - CPU time) / (n - 1), the time for which the other
threads were idle. Time under the GIL goes unnoticed while the other threads have enough work.
"""

import logging
import time
from collections import defaultdict
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from gensim.test.utils import datapath
from reporting import print_table
from threadpoolctl import threadpool_limits
from workspace import LANGUAGES, create_argument_parser, open_workspace

from gensim_subword import SubwordWord2Vec
from gensim_subword.training import cpu


class PhaseTimer(logging.Handler):
    """Sums the wall time and the CPU time from each phase's first log record to that of the next."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self.phase = ""

    def begin_phase(self, name: str) -> None:
        clocks = np.array([time.perf_counter(), time.process_time()])
        if self.phase:
            self.seconds[self.phase] += clocks - self._start_clocks
        self.phase, self._start_clocks = name, clocks

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "phase", None) == record.getMessage():
            self.begin_phase(record.getMessage())


def time_phases(corpus: Path, workers: int) -> dict[str, np.ndarray]:
    timer, logger, train_on_chunks = PhaseTimer(), logging.getLogger("gensim.models.word2vec"), cpu.train_on_chunks

    def time_epoch(*arguments: Any) -> Any:
        timer.begin_phase("epochs")
        return train_on_chunks(*arguments)

    logger.setLevel(logging.INFO)
    logger.addHandler(timer)
    with mock.patch.object(cpu, "train_on_chunks", time_epoch), threadpool_limits(1):  # Idle BLAS threads would spin.
        model = SubwordWord2Vec(corpus_file=corpus, workers=workers)
    timer.begin_phase("")
    logger.removeHandler(timer)
    del model
    return timer.seconds | {"whole call": sum(timer.seconds.values())}


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--languages", nargs="+", choices=LANGUAGES, default=["en", "fi"])
    parser.add_argument("--workers", type=int, default=2, help="at least 2, and at most the CPU count (default: 2)")
    arguments = parser.parse_args()
    workspace, workers = open_workspace(arguments), arguments.workers
    SubwordWord2Vec(corpus_file=datapath("lee_background.cor"), epochs=1, workers=workers)  # Loads the kernels.
    for language in arguments.languages:
        one, many = (time_phases(workspace.get_corpus_path(language), count) for count in (1, workers))
        rows = []
        for phase, (wall_seconds, cpu_seconds) in many.items():
            serial_seconds = (workers * wall_seconds - cpu_seconds) / (workers - 1)
            rows.append([phase, *(f"{seconds:.2f}" for seconds in (one[phase][0], wall_seconds, serial_seconds))])
        print_table(f"Seconds, {language}", ["Phase", "1 thread", f"{workers} threads", "Serial part"], rows)


if __name__ == "__main__":
    main()
