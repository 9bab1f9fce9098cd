"""The epoch loop: learning-rate schedule, callbacks, progress reports, checkpoints and resuming.

For each epoch, `EpochLoop` reads a pass over the corpus, brings the parameters up to date with the user's edits to
the vectors, and has a `Backend` train them. The vectors are recomputed from the parameters only before a callback and
at the end. A `TrainingRun` records how far the loop is, so that an interrupted run can continue on the same corpus.
"""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gensim_subword._util.progress import ProgressBar, logger, track_phase
from gensim_subword._util.strings import take_tokens
from gensim_subword._util.threads import defer_sigint
from gensim_subword.config import MIN_TOKENS_PER_THREAD, SMALL_UPDATE_FRACTION, RefinementConfig, TrainingSettings
from gensim_subword.corpus.encoding import encode_sentences
from gensim_subword.keyedvectors import SubwordKeyedVectors
from gensim_subword.training.backend import Backend, CorpusPass, EpochContext, EpochInputs, EpochStats
from gensim_subword.training.corpus_checks import require_training_pairs
from gensim_subword.training.digests import compute_digests
from gensim_subword.training.divergence import DivergenceError
from gensim_subword.training.sync import WeightSynchronizer
from gensim_subword.training.updates import WorkingCopy, compute_gains
from gensim_subword.training.vocabulary import (
    NO_TREE,
    build_huffman_paths,
    find_distinct_indices,
    get_word_counts,
    get_word_locks,
)
from gensim_subword.vectors.store import find_key_index, find_key_indices

_MAX_HASHED_TYPES = 2**18


def compute_corpus_checksum(corpus: CorpusPass) -> int:
    """Hash the token counts, which depend neither on the sentence order nor on the back end or the file format.

    A rare type contributes only its count, which bounds the number of types to hash.
    """
    counts = corpus.type_counts
    hashed = np.flatnonzero(counts * _MAX_HASHED_TYPES >= corpus.word_count)
    digests = compute_digests(take_tokens(corpus.types, hashed))
    return (int(digests @ counts[hashed]) + int(counts @ counts)) % 2**63


@dataclass
class TrainingRun:
    """The arguments and progress of one `train` call. It is saved with the model until it ends."""

    epochs: int
    start_alpha: float | None = None
    end_alpha: float | None = None
    total_examples: int | None = None
    total_words: int | None = None
    word_count: int = 0
    epochs_done: int = 0
    is_small_update: bool | None = None
    """None until the corpus has been read."""
    corpus_checksum: int | None = None
    """None until the corpus has been read, and in checkpoints of earlier releases."""
    working_matrices: dict[str, np.ndarray] = field(default_factory=dict)
    """In an update, the matrices of the `WorkingCopy`."""

    @property
    def remaining_epochs(self) -> int:
        return self.epochs - self.epochs_done

    def make_schedule(self, alpha: float, min_alpha: float, corpus: CorpusPass) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from fractions of the next pass to linearly decaying learning rates.

        As in gensim, `total_examples` or `total_words` defines the length of an epoch, whatever the corpus holds.
        """
        start = alpha if self.start_alpha is None else self.start_alpha
        end = min_alpha if self.end_alpha is None else self.end_alpha
        total_words = self.total_words or corpus.word_count
        if self.total_examples:
            epochs_per_pass = corpus.sentence_count / self.total_examples
        else:
            epochs_per_pass = corpus.word_count / total_words
        epochs_before = self.epochs_done + self.word_count / total_words

        def compute_learning_rates(fractions: np.ndarray) -> np.ndarray:
            progress = np.minimum((epochs_before + np.minimum(fractions * epochs_per_pass, 1)) / self.epochs, 1)
            return np.maximum(start - (start - end) * progress, end)

        return compute_learning_rates

    def to_state(self) -> dict[str, Any]:
        return {
            "epochs": self.epochs,
            "start_alpha": self.start_alpha,
            "end_alpha": self.end_alpha,
            "total_examples": self.total_examples,
            "total_words": self.total_words,
            "word_count": self.word_count,
            "epochs_done": self.epochs_done,
            "is_small_update": self.is_small_update,
            "corpus_checksum": self.corpus_checksum,
            # Copied, since a signal handler may save them while they are being trained.
            "working_matrices": {name: matrix.copy() for name, matrix in self.working_matrices.items()},
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            epochs=state["epochs"],
            start_alpha=state["start_alpha"],
            end_alpha=state["end_alpha"],
            total_examples=state["total_examples"],
            total_words=state["total_words"],
            word_count=state["word_count"],
            epochs_done=state["epochs_done"],
            is_small_update=state.get("is_small_update"),
            corpus_checksum=state.get("corpus_checksum"),
            working_matrices=dict(state.get("working_matrices", {})),
        )


class EpochConfig(NamedTuple):
    """The model attributes that the loop reads. A callback may change any of them between epochs."""

    wv: SubwordKeyedVectors
    settings: TrainingSettings
    refinement: RefinementConfig | None
    min_alpha: float
    train_count: int
    max_vocab_size: int | None
    chooses_workers: bool
    """Whether `workers` is None, so that `settings.workers` is only an upper bound."""


class EpochResult(NamedTuple):
    """What the model records after an epoch."""

    seconds: float
    final_alpha: float
    loss: float


class _ProgressReporter:
    """Writes gensim's log lines, and shows a progress bar on a terminal."""

    def __init__(self, run: TrainingRun, report_delay: float) -> None:
        self._run, self._report_delay = run, report_delay
        self.bar = ProgressBar(desc="training", unit=" words", unit_scale=True, disable=None)

    def begin_epoch(self, word_count: int) -> None:
        self._word_count = word_count
        self._start_time = time.perf_counter()
        self._next_report = self._report_delay
        if not self.bar.total:  # A resumed run starts part of the way along the bar.
            self.bar.n = self.bar.initial = self.bar.last_print_n = self._run.epochs_done * word_count
        self._words_before = self.bar.n
        self.bar.total = self.bar.n + self._run.remaining_epochs * word_count

    def report_progress(self, stats: EpochStats) -> None:
        self.bar.update(self._words_before + round(stats.fraction * self._word_count) - self.bar.n)
        if (seconds := time.perf_counter() - self._start_time) >= self._next_report:
            self._next_report = seconds + self._report_delay
            values = (self._run.epochs_done, 100 * stats.fraction, stats.kept_words / seconds)
            logger.info("EPOCH %i - PROGRESS: at %.2f%% words, %.0f words/s", *values, extra={"phase": "training"})

    def end_epoch(self, stats: EpochStats) -> float:
        """Log the epoch's totals, and return its duration in seconds."""
        seconds = time.perf_counter() - self._start_time
        values = (self._run.epochs_done, self._word_count, stats.kept_words, seconds, stats.kept_words / seconds)
        logger.info(
            "EPOCH %i: training on %i raw words (%i effective words) took %.1fs, %.0f effective words/s", *values
        )
        return seconds


@dataclass
class EpochLoop:
    """Trains one model on one corpus. It reaches the model only through the functions that it is given."""

    backend: Backend
    synchronizer: WeightSynchronizer
    get_config: Callable[[], EpochConfig]
    record_epoch: Callable[[EpochResult], None]
    callbacks: Sequence[Callable[[str], None]]
    """Each is called with the name of a gensim callback method, such as "on_epoch_end"."""
    save_checkpoint: Callable[[], None] | None
    report_delay: float
    _prefetched_pass: CorpusPass | None = None
    """A pass that was read to identify the corpus. The first epoch uses it, since an iterator cannot be reread."""
    _working_copy: WorkingCopy | None = None
    _working_keys: list[Any] | None = None
    """The vocabulary for which `_working_copy` was created."""

    def select_run(self, interrupted: TrainingRun | None, requested: TrainingRun, total_words: int) -> TrainingRun:
        """Return `interrupted` if `requested` asks for its remaining epochs on the same corpus, else `requested`.

        `total_words` is the size of the corpus that the vocabulary was built from.
        """
        if interrupted is None or not 0 < interrupted.epochs_done < interrupted.epochs:
            return requested
        has_own_rates = requested.start_alpha is not None or requested.end_alpha is not None
        if requested.epochs == interrupted.remaining_epochs and not has_own_rates:
            corpus = self._prefetched_pass = self._read_pass()
            if interrupted.corpus_checksum is not None:
                is_same_corpus = compute_corpus_checksum(corpus) == interrupted.corpus_checksum
            elif interrupted.total_examples:  # A checkpoint of an earlier release records only the corpus size.
                is_same_corpus = corpus.sentence_count == interrupted.total_examples
            else:
                is_same_corpus = corpus.word_count == (interrupted.total_words or total_words)
            if is_same_corpus:
                logger.info("continuing the interrupted run, which has %i epochs left", requested.epochs)
                return interrupted
        logger.warning("starting a new run; resume() on the interrupted run's corpus would have finished that run")
        return requested

    def require_same_corpus(self, run: TrainingRun) -> None:
        """Raise ValueError if the corpus is not that of `run`.

        A corpus that differs on every pass, such as generated random walks, cannot be identified and is accepted.
        """
        if run.corpus_checksum is None or not run.remaining_epochs:
            return
        corpus = self._prefetched_pass = self._read_pass()
        checksum = compute_corpus_checksum(corpus)
        if checksum == run.corpus_checksum or not corpus.word_count:  # `train` reports an empty corpus.
            return
        next_pass = self._read_pass()
        if not next_pass.word_count or compute_corpus_checksum(next_pass) == checksum:
            raise ValueError(
                f"resume() needs the corpus of the interrupted run, but this one ({corpus.word_count} words in "
                f"{corpus.sentence_count} sentences) has different word counts. To start a new run, call train()"
            )

    def train(self, run: TrainingRun) -> tuple[int, int, float]:
        """Train the remaining epochs. Return the word counts after and before subsampling, and the seconds taken."""
        start_time = time.perf_counter()
        kept_words = raw_words = 0
        progress = _ProgressReporter(run, self.report_delay)
        previous_corpus = None
        try:
            self._run_callbacks("on_train_begin")
            while run.remaining_epochs > 0:
                self._run_callbacks("on_epoch_begin")
                corpus = self._read_epoch(run)
                if corpus is not previous_corpus or self.callbacks:  # A callback may have changed anything.
                    inputs = self._prepare_inputs(corpus, run)
                    self._prepare_working_copy(corpus, inputs, run)
                if corpus is not previous_corpus:
                    run.corpus_checksum = compute_corpus_checksum(corpus)
                    previous_corpus = corpus
                kept_words += self._train_epoch(run, corpus, inputs, progress).kept_words
                raw_words += corpus.word_count
                if self.save_checkpoint is not None:
                    self.save_checkpoint()
                self._run_callbacks("on_epoch_end")
            self.backend.close()
            self.synchronizer.end_run()
            self._working_copy, run.working_matrices = None, {}
            self._update_vectors()
            if previous_corpus and previous_corpus.word_count >= SMALL_UPDATE_FRACTION * inputs.counts.sum():
                self.synchronizer.mark_trained()
        except DivergenceError:
            self.synchronizer.vectors_are_stale = False  # The vectors keep their last finite values.
            raise
        except Exception:  # Ctrl-C must return at once, so it leaves the update to the next access of `model.wv`.
            with contextlib.suppress(DivergenceError):
                self._update_vectors()
            raise
        finally:
            progress.bar.close()
        return kept_words, raw_words, time.perf_counter() - start_time

    def _update_vectors(self) -> None:
        config = self.get_config()
        self.synchronizer.update_keyed_vectors(config.wv, config.settings.workers)

    def _run_callbacks(self, event: str) -> None:
        for callback in self.callbacks:
            self._update_vectors()
            callback(event)

    def _read_pass(self) -> CorpusPass:
        config = self.get_config()
        if not config.max_vocab_size:
            return self.backend.read_corpus(config.settings.workers)
        # The table of token types must stay as small as the vocabulary, so all OOV tokens become one type.
        return encode_sentences(
            [token if find_key_index(config.wv, token) >= 0 else Ellipsis for token in sentence]
            for sentence in self.backend.iter_sentences()
        )

    def _read_epoch(self, run: TrainingRun) -> CorpusPass:
        corpus = self._prefetched_pass or self._read_pass()
        self._prefetched_pass = None
        if not corpus.word_count:
            if corpus.sentence_count:
                cause = f"its {corpus.sentence_count} sentences are all empty, or preprocessing removed every token"
            elif self._read_pass() is corpus:  # A file or a list, which is read only once.
                cause = "it has no text, or only blank lines, or preprocessing removed every token"
            else:
                cause = "it yielded no sentence. A custom __iter__ must start again from the beginning on every call"
            raise RuntimeError(f"the corpus is empty in epoch {run.epochs_done}: {cause}")
        if run.total_examples and run.total_examples != corpus.sentence_count:
            values = (run.epochs_done, corpus.sentence_count, run.total_examples)
            logger.warning("EPOCH %i: supplied example count (%i) did not equal expected count (%i)", *values)
        return corpus

    @track_phase("preparing to train")
    def _prepare_inputs(self, corpus: CorpusPass, run: TrainingRun) -> EpochInputs:
        """Apply the user's edits to the parameters, and map the corpus's token types to the vocabulary."""
        config, synchronizer = self.get_config(), self.synchronizer
        wv, settings = config.wv, config.settings
        if config.chooses_workers:
            useful_threads = max(corpus.word_count // MIN_TOKENS_PER_THREAD, 1)
            settings = replace(settings, workers=min(settings.workers, useful_threads))
        synchronizer.sync_with_vectors(wv, config.refinement, settings)
        type_words = find_key_indices(wv, corpus.types)
        if type_words.max(initial=0) >= len(wv):
            raise ValueError("wv.key_to_index has been edited, and no longer matches wv.index_to_key")
        present_words = find_distinct_indices(type_words, len(wv))
        require_training_pairs(wv, synchronizer.weights, corpus, settings)
        if run.is_small_update is None:
            run.is_small_update = synchronizer.count_update(wv, corpus.word_count)
        synchronizer.begin_epoch(wv, present_words, run.is_small_update, settings)
        tree = build_huffman_paths(wv, present_words) if settings.hs else NO_TREE
        return EpochInputs(settings, type_words, get_word_counts(wv), get_word_locks(wv), tree)

    def _prepare_working_copy(self, corpus: CorpusPass, inputs: EpochInputs, run: TrainingRun) -> None:
        """Create the copy that an update trains. An explicit `start_alpha` and the paper's model get no averaging."""
        weights, keys = self.synchronizer.weights, self.synchronizer.keys
        is_paper_model = inputs.settings.optimizer == "adagrad" and not weights.refinement
        is_averaged = self.synchronizer.state.is_trained and run.start_alpha is None and not is_paper_model
        gains = compute_gains(weights, corpus, inputs) if is_averaged else {}
        if self._working_keys is not None and self._working_keys is not keys:  # A callback changed the vocabulary.
            run.working_matrices = {}
        self._working_copy, self._working_keys = None, keys
        if gains or weights.training_scales != (1, 1):
            self._working_copy = WorkingCopy.create(weights, gains, inputs.settings, run.working_matrices)

    def _train_epoch(
        self, run: TrainingRun, corpus: CorpusPass, inputs: EpochInputs, progress: _ProgressReporter
    ) -> EpochStats:
        config = self.get_config()
        schedule = run.make_schedule(config.settings.alpha, config.min_alpha, corpus)
        random = np.random.default_rng([config.settings.seed, config.train_count, run.epochs_done])
        progress.begin_epoch(corpus.word_count)
        epoch = EpochContext(schedule, random, progress.report_progress)
        if self._working_copy:
            stats = self._working_copy.train_epoch(self.backend, corpus, inputs, epoch, run.working_matrices)
        else:
            stats = self.backend.train_epoch(self.synchronizer.weights, corpus, inputs, epoch)
        with defer_sigint():
            self.record_epoch(EpochResult(progress.end_epoch(stats), float(schedule(np.ones(1))[0]), stats.loss))
            run.epochs_done += 1
        return stats
