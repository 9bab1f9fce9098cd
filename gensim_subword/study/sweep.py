"""Run a study: find the results that are not cached yet, compute them, and save each one as it completes."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from gensim_subword._util.files import PathLike
from gensim_subword.config import require_integer, require_workers
from gensim_subword.preprocessor import Preprocessor
from gensim_subword.study.corpus import StudyCorpus
from gensim_subword.study.jobs import ClusterRunner, Job, LocalRunner, count_words, fit_segmenter, format_error, run_job
from gensim_subword.study.report import write_report
from gensim_subword.study.results import Results
from gensim_subword.study.store import CSV_FILENAME, REPORT_FILENAME, Record, ResultStore
from gensim_subword.study.systems import StudyConfig, make_systems
from gensim_subword.study.tasks import Task, make_tasks

if TYPE_CHECKING:
    from gensim_subword.evaluation.neural import Splits

logger = logging.getLogger(__name__)

DEFAULT_LABELS = ("paper", "sgns", "ft", "default")


def study(
    corpus: PathLike,
    labels: str | Iterable[str] = DEFAULT_LABELS,
    *,
    output: PathLike,
    pairs: PathLike | Iterable[PathLike] = (),
    treebank: "Splits | None" = None,
    typing: "Splits | None" = None,
    gold: PathLike | None = None,
    vectors: Mapping[str, PathLike] | None = None,
    configurations: Mapping[str, Mapping[str, Any]] | None = None,
    alpha: float | None = None,
    paper_settings: bool = False,
    preset: Any = "small",
    seeds: Iterable[int] = (1,),
    preprocess: bool | Preprocessor = False,
    turkish: bool = False,
    column: str | int | list[str | int] | None = None,
    header: bool = True,
    workers: int | None = None,
    device: str = "cpu",
    keep_models: bool = False,
    client: Any = None,
    **settings: float,
) -> Results:
    """Train each configuration, score it on each task, and write `results.csv` and `report.html` to `output`.

    Results that `output` already contains for the same data and settings are reused. A configuration that fails is
    listed in `Results.failures`, and retried on the next run.

    Parameters
    ----------
    corpus, preprocess, turkish, column, header
        As for `read_corpus`.
    output
        The output directory.
    labels
        Labels, patterns such as "bpe.*", "paper" for the paper's 60, and the baselines "sgns" and "ft" (gensim's
        Word2Vec and FastText), "default" (this library's) and "random" (untrained vectors).
    pairs, treebank, typing
        Files of word pairs, and the prefixes of `PREFIX.{train,dev,test}.conllu` and `.tsv`. Each is optional.
    gold
        A file of words and their morphs, for the `sms` labels.
    vectors
        More baselines: files of existing vectors, by name.
    configurations
        More models: arguments of `SubwordWord2Vec`, by name.
    alpha
        The labels' AdaGrad rate, instead of 0.15. The other models train with SGD, and keep their rate.
    paper_settings
        Train with the paper's `sample` and learning rates, which undertrain a small corpus.
    preset
        "small" or "paper", or a dict with a preset for "parsing" and one for "typing".
    seeds, workers, device
        A model is trained for each seed, on `workers` threads, by default one per available CPU. The parser and the
        typing network run on `device`.
    keep_models
        Also save each model's vectors, in `output/models`.
    client
        A Dask `Client` whose workers train and score the models. They must see the files under the same paths.
    **settings
        `vector_size`, `epochs`, `window`, `negative`, `sample` or `min_count` for all models. They default to the
        paper's, except that `sample` is suited to the size of the corpus.
    """
    seeds = list(dict.fromkeys(require_integer("each seed", seed, 0, 2**31) for seed in seeds))
    workers = require_workers(workers)
    tasks = make_tasks(pairs, treebank, typing, preset, device)
    if not tasks:
        raise ValueError("a study needs something to score: pass at least one of pairs, treebank and typing")
    if client is None and (treebank or typing):
        from gensim_subword.evaluation.neural import resolve_device

        resolve_device(device)
    if Path(output).resolve().is_relative_to(Path(corpus).resolve()):
        raise ValueError(f"output={output} is the corpus or is inside it; use another directory")
    study_corpus = StudyCorpus(corpus, preprocess, turkish, column, header)
    if not seeds:
        raise ValueError("seeds is empty: a study needs at least one seed")
    runner = LocalRunner(study_corpus) if client is None else ClusterRunner(study_corpus, client)
    config = StudyConfig(settings, alpha, paper_settings, partial(_count_words, runner))
    run_arguments = {"seed": seeds[0], "workers": workers}
    systems = make_systems(study_corpus, labels, configurations or {}, vectors or {}, gold, config, run_arguments)
    if not systems:
        raise ValueError("labels, configurations and vectors are empty: a study needs at least one model")

    sweep = _Sweep(ResultStore(output), runner)
    jobs = []
    for seed in seeds:
        for system in systems:
            name = f"{re.sub(r'[^A-Za-z0-9.-]', '_', system.label)[:100]}-seed{seed}-{system.key[:8]}.vectors"
            model_path = sweep.store.directory / "models" / name if keep_models and system.model_class else None
            jobs.append(Job(system, seed, tasks, workers, model_path))
    results = Results(study_corpus.name, systems, tasks, sweep.run_jobs(jobs))
    results.write_csv(sweep.store.directory / CSV_FILENAME)
    write_report(results, sweep.store.directory / REPORT_FILENAME)
    return results


class _Sweep:
    def __init__(self, store: ResultStore, runner: LocalRunner | ClusterRunner) -> None:
        self.store, self._runner = store, runner
        self._records: dict[str, Record] = {}

    def run_jobs(self, jobs: list[Job]) -> list[Record]:
        """Return the records of `jobs` in order, computing those that are not cached."""
        pending_jobs = [pending_job for job in jobs if (pending_job := self._drop_completed_tasks(job)).tasks]
        total = sum(len(job.tasks) for job in jobs)
        cached_count = total - sum(len(job.tasks) for job in pending_jobs)
        logger.info("%d of %d results are cached", cached_count, total)
        self._progress = tqdm(desc="study", total=total, initial=cached_count, unit=" results", disable=None)
        with self._progress:
            if any(job.system.model_class for job in pending_jobs):
                logger.info("the corpus has %d words", _count_words(self._runner))
            for job, outcome in self._runner.map_items(run_job, self._attach_segmenters(pending_jobs)):
                if isinstance(outcome, Exception):
                    self._save_failure(job, outcome)
                else:
                    task_index, record = outcome
                    self._save_record(job, job.tasks[task_index], record)
        # Use the current dataset names, since a file may have been renamed after its record was cached.
        return [
            replace(self._records[job.compute_key(task)], dataset=task.dataset) for job in jobs for task in job.tasks
        ]

    def _drop_completed_tasks(self, job: Job) -> Job:
        """Load the cached records of `job`, and return a copy of it with only the remaining tasks."""
        if job.model_path and not job.model_path.exists():
            return job  # Retrain and rescore, so that the scores belong to the saved model.
        for task in job.tasks:
            if record := self.store.load_record(job.compute_key(task)):
                self._records[job.compute_key(task)] = record
        return replace(job, tasks=[task for task in job.tasks if job.compute_key(task) not in self._records])

    def _attach_segmenters(self, jobs: list[Job]) -> list[Job]:
        """Load or fit each job's segmenter. Jobs whose segmenter fails are recorded as failed and dropped."""
        systems = {job.system.segmenter_key: job.system for job in jobs if job.system.segmenter_key}
        segmenters: dict[str | None, Any] = {key: self.store.load_segmenter(key) for key in systems}
        missing = [system for key, system in systems.items() if segmenters[key] is None]
        self._progress.set_postfix_str("fitting segmenters" if missing else "")
        for system, outcome in self._runner.map_items(fit_segmenter, missing):
            segmenters[system.segmenter_key] = outcome
            if not isinstance(outcome, Exception):
                self.store.save_segmenter(str(system.segmenter_key), outcome)
        self._progress.set_postfix_str("")
        runnable_jobs = []
        for job in jobs:
            if isinstance(segmenter := segmenters.get(job.system.segmenter_key), Exception):
                self._save_failure(job, segmenter)
            else:
                runnable_jobs.append(replace(job, segmenter=segmenter))
        return runnable_jobs

    def _save_failure(self, job: Job, error: Exception) -> None:
        for task in job.tasks:
            self._save_record(job, task, job.make_record(task, error=format_error(error)))

    def _save_record(self, job: Job, task: Task, record: Record) -> None:
        self.store.save_record(job.compute_key(task), record)
        self._records[job.compute_key(task)] = record
        self._progress.update()
        logger.info("%s, seed %d, %s: %s", record.label, record.seed, record.dataset, record.error or record.scores)


def _count_words(runner: LocalRunner | ClusterRunner) -> int:
    """Return the corpus's word count. An unreadable corpus raises here, rather than failing every job."""
    ((_, outcome),) = runner.map_items(count_words, [None])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
