"""The units of work in a study, and the runners that execute them locally or on a Dask cluster."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gensim_subword._util.extras import requires_extra
from gensim_subword.segmenters import Segmenter
from gensim_subword.study.corpus import StudyCorpus
from gensim_subword.study.store import Record, compute_digest
from gensim_subword.study.systems import System
from gensim_subword.study.tasks import Task

type WorkFunction[Item] = Callable[[StudyCorpus, Item], Iterable[Any]]
"""Processes one item, and yields each result as soon as it is ready."""


def format_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


@dataclass(frozen=True)
class Job:
    """One model to train, and the tasks on which it has no score yet."""

    system: System
    seed: int
    tasks: list[Task]
    workers: int | None
    model_path: Path | None
    segmenter: Segmenter | None = None

    def compute_key(self, task: Task) -> str:
        """Return the cache key of this model's record for `task`."""
        return compute_digest(self.system.label, self.system.key, self.seed, task.key)

    def make_record(self, task: Task, **fields: Any) -> Record:
        return Record(self.system.label, task.name, task.dataset, self.seed, **fields)


def count_words(corpus: StudyCorpus, _: None) -> Iterator[int]:
    yield corpus.get_encoded().word_count


def fit_segmenter(corpus: StudyCorpus, system: System) -> Iterator[Segmenter]:
    yield system.fit_segmenter(corpus)


def run_job(corpus: StudyCorpus, job: Job) -> Iterator[tuple[int, Record]]:
    """Train the model, and yield each task's index and record. A failed task does not stop the others."""
    is_trained = job.system.model_class is not None
    if is_trained:
        corpus.get_encoded()  # Exclude encoding from the training time.
    start_time = time.process_time()
    wv = job.system.build_vectors(corpus, job.segmenter, job.seed, job.workers)
    training_seconds = time.process_time() - start_time if is_trained else 0.0
    if job.model_path:
        job.model_path.parent.mkdir(parents=True, exist_ok=True)
        wv.save(str(job.model_path))
    for index, task in enumerate(job.tasks):
        start_time = time.process_time()
        try:
            scores, resampled = task.score(wv, job.seed)
            record = job.make_record(task, scores=scores, resampled=resampled.round(5).tolist())
        except Exception as error:
            record = job.make_record(task, error=format_error(error))
        scoring_seconds = time.process_time() - start_time
        yield index, replace(record, training_seconds=training_seconds, scoring_seconds=scoring_seconds)


class LocalRunner:
    def __init__(self, corpus: StudyCorpus) -> None:
        self._corpus = corpus

    def map_items[Item](self, function: WorkFunction[Item], items: Sequence[Item]) -> Iterator[tuple[Item, Any]]:
        """Yield `(item, result)` for each result of `function`, or `(item, exception)` if it raises."""
        for item in items:
            try:
                for result in function(self._corpus, item):
                    yield item, result
            except Exception as error:
                yield item, error


class ClusterRunner:
    """Run each item as a Dask task. The corpus is a future too, so each worker encodes it only once."""

    def __init__(self, corpus: StudyCorpus, client: Any) -> None:
        with requires_extra("dask"):
            import distributed

        if not isinstance(client, distributed.Client):
            raise TypeError(f"client must be a dask.distributed.Client; got {client!r:.80}")
        self._client, self._as_completed = client, distributed.as_completed
        self._corpus = client.submit(lambda corpus: corpus, corpus, pure=False)

    def map_items[Item](self, function: WorkFunction[Item], items: Sequence[Item]) -> Iterator[tuple[Item, Any]]:
        # `partial` hides each item from Dask, which would traverse and rebuild the dataclasses among its arguments.
        pending = {
            self._client.submit(partial(_collect_results, function, item), self._corpus, pure=False): item
            for item in items
        }
        try:
            for future in self._as_completed(list(pending), loop=self._client.loop):
                if future.cancelled():
                    raise ConnectionError(
                        "the Dask cluster disconnected or cancelled the study; run it again to resume"
                    )
                item, error = pending.pop(future), future.exception()
                yield from ((item, result) for result in ([error] if error else future.result()))
                future.release()
        finally:
            for future in pending:
                future.release()


def _collect_results[Item](function: WorkFunction[Item], item: Item, corpus: StudyCorpus) -> list[Any]:
    return list(function(corpus, item))
