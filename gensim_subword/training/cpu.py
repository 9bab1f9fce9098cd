"""The CPU back end: Hogwild threads call the Numba kernel, which releases the GIL, on shuffled chunks of the corpus.

The threads update the shared matrices without locks. A row that several cores write often, which is called hot, moves
between their caches and stalls them all. So each thread trains private copies of the hot rows, and between kernel
calls adds their change, divided by the thread count, to the originals. The undivided sum would overshoot.
"""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np

from gensim_subword.config import ATTENTION_REFRESH_PERIOD, HALO_WINDOWS, REFINED_ATTENTION_REFRESH_PERIOD
from gensim_subword.corpus.encoding import EncodedCorpus
from gensim_subword.corpus.sources import CorpusSource
from gensim_subword.kernels.composition import CompositionParameters
from gensim_subword.kernels.objective import count_shared_negatives
from gensim_subword.kernels.rows import LocalRowRange, Trainable, allocate_padded, merge_local_rows
from gensim_subword.kernels.train import InputLayer, KernelConfig, OutputLayers, train_chunks
from gensim_subword.pieces.composer import MATRICES
from gensim_subword.preprocessor import Preprocessor
from gensim_subword.training.backend import EpochContext, EpochInputs, EpochStats
from gensim_subword.training.divergence import check_divergence
from gensim_subword.training.kernel_tables import PIECES, KernelTables, build_kernel_tables, count_hot_rows
from gensim_subword.training.parameters import CONTEXTS, NODES, ModelParameters
from gensim_subword.training.scratch import make_scratch
from gensim_subword.training.word_order import make_window

_MAX_TOKENS_PER_CALL = 160_000
_MIN_CALLS_PER_THREAD = 16
_POLL_SECONDS = 0.1


class CpuBackend:
    """Implements `backend.Backend`."""

    def __init__(self, source: CorpusSource) -> None:
        self._source = source
        self._tables: KernelTables | None = None

    def read_corpus(self, workers: int) -> EncodedCorpus:
        return self._source.encode(workers)

    def join_phrases(self, corpus: EncodedCorpus, preprocessor: Preprocessor) -> EncodedCorpus:
        return self._source.join_phrases(corpus, preprocessor)

    def iter_sentences(self) -> Iterator[Sequence[Hashable]]:
        return iter(self._source)

    def train_epoch(
        self, parameters: ModelParameters, corpus: EncodedCorpus, inputs: EpochInputs, epoch: EpochContext
    ) -> EpochStats:
        if self._tables is None or self._tables.inputs is not inputs:
            self._tables = build_kernel_tables(parameters, corpus, inputs)
        settings = inputs.settings
        parameters.subwords.composer.update_weights(self._tables.subword_index, settings.workers)
        starts = epoch.random.permutation(np.arange(0, corpus.length, settings.batch_words))
        chunks = np.stack([starts, np.minimum(starts + settings.batch_words, corpus.length)], axis=1)
        stats = train_on_chunks(parameters, corpus, self._tables, chunks, epoch)
        for name, matrix in parameters.get_trainable_matrices(settings).items():
            check_divergence(matrix.values, self._tables.checked_rows.get(name), settings.workers)
        return stats

    def close(self) -> None:
        self._tables = None


class _ThreadLocalRows:
    """One thread's copies of `rows`, which are stored in the spare rows at the end of `layer`.

    The kernel redirects the row numbers from `first_row` on to the copies.
    """

    def __init__(self, layer: Trainable, rows: np.ndarray, first_row: int, thread: int, thread_count: int) -> None:
        start = len(layer.values) - (thread + 1) * len(rows)
        self.row_range = LocalRowRange(first_row, first_row + len(rows), start - first_row)
        self._rows, self._weight = rows, 1 / thread_count
        self._matrices = []
        for matrix in layer:
            if len(rows) and len(matrix):
                local = matrix[start : start + len(rows)]
                local[:] = matrix[rows]
                self._matrices.append((matrix, local, local.copy()))

    def merge_changes(self) -> None:
        """Add the changes since the last merge to the shared rows. Like every update, it may race with another."""
        for matrix, local, previous in self._matrices:
            merge_local_rows(matrix, self._rows, local, previous, self._weight)


def train_on_chunks(
    parameters: ModelParameters, corpus: EncodedCorpus, tables: KernelTables, chunks: np.ndarray, epoch: EpochContext
) -> EpochStats:
    """Train on `chunks`, whose rows are (start, stop) token positions in training order."""
    settings = tables.inputs.settings
    cumulative = np.concatenate([[0], np.cumsum(np.diff(chunks))])
    fractions = cumulative / cumulative[-1]
    rates = np.stack([epoch.schedule(fractions[:-1]), epoch.schedule(fractions[1:])], axis=1)
    max_chunk_length = int(np.diff(chunks).max())
    config = _make_kernel_config(parameters, tables, corpus.longest_sentence, int(epoch.random.integers(2**62)))

    thread_count = min(settings.workers, len(chunks))
    hot_words = np.arange(count_hot_rows(tables.kept_counts[: len(parameters)], thread_count))
    first_hot_node = len(parameters) - 1 - len(hot_words)  # The hot nodes are the last ones, up to the root.
    hot_rows = {PIECES: tables.hot_subwords, CONTEXTS: hot_words, NODES: first_hot_node + hot_words}
    spare_rows = {name: len(rows) * thread_count for name, rows in hot_rows.items()}
    empty = Trainable(allocate_padded(0, parameters.vector_size), allocate_padded(0, parameters.vector_size))
    matrices = {CONTEXTS: empty, NODES: empty} | parameters.get_trainable_matrices(settings, spare_rows)
    first_rows = {PIECES: len(matrices[PIECES].values) - spare_rows[PIECES], CONTEXTS: 0, NODES: first_hot_node}

    def make_trainer(thread: int) -> Callable[[slice], tuple[int, float]]:
        local_rows = {
            name: _ThreadLocalRows(matrices[name], rows, first_rows[name], thread, thread_count)
            for name, rows in hot_rows.items()
        }
        layers = _make_layers(parameters, tables, matrices, local_rows)
        scratch = make_scratch(*layers, config, parameters.vector_size, max_chunk_length, settings.compute_loss)

        def train_batch(batch: slice) -> tuple[int, float]:
            token_ids = corpus.get_token_ids()
            totals = train_chunks(token_ids, tables.type_table, chunks[batch], rates[batch], *layers, config, scratch)
            for rows in local_rows.values():
                rows.merge_changes()
            return totals

        return train_batch

    trainers = list(map(make_trainer, range(thread_count)))
    return _run_threads(trainers, len(chunks), max_chunk_length, config.stop_requested, epoch.report_progress)


def _make_kernel_config(
    parameters: ModelParameters, tables: KernelTables, longest_sentence: int, seed: int
) -> KernelConfig:
    settings, batch_size = tables.inputs.settings, tables.batch_size
    window = make_window(settings, parameters.refinement, parameters.vector_size, longest_sentence, batch_size)
    target_weight = float(window.weights.sum()) if settings.sg else 1.0
    return KernelConfig(
        vocabulary_size=len(parameters),
        window=window,
        halo=min(HALO_WINDOWS * window.radius, longest_sentence),
        minibatch_size=batch_size,
        lag=0 if settings.sg else window.radius + -window.radius % batch_size,  # Rounded up to whole minibatches.
        cbow_mean=bool(settings.cbow_mean),
        negative=int(settings.negative),
        max_negatives=count_shared_negatives.py_func(target_weight, settings.negative),  # type: ignore[attr-defined]
        seed=seed,
        stop_requested=np.zeros(1, np.uint8),
    )


def _make_layers(
    parameters: ModelParameters,
    tables: KernelTables,
    matrices: dict[str, Trainable],
    local_rows: dict[str, _ThreadLocalRows],
) -> tuple[InputLayer, OutputLayers]:
    """Arrange the matrices and tables as one thread's kernel arguments."""
    values, accumulators = zip(*(matrices[name] for name in MATRICES), strict=True)
    multiplies_positions = parameters.subwords.composer.parameters[-1]
    locks = tables.inputs.locks
    uses_locks = len(parameters.residuals) or (locks != 1).any()
    input_layer = InputLayer(
        CompositionParameters._make([*values, multiplies_positions]),
        CompositionParameters._make([*accumulators, multiplies_positions]),
        tables.remapped_index,
        tables.word_rates,
        tables.output_scales,
        parameters.residuals,
        locks if uses_locks else locks[:0],
        local_rows[PIECES].row_range,
        REFINED_ATTENTION_REFRESH_PERIOD if parameters.refinement else ATTENTION_REFRESH_PERIOD,
    )
    output_layers = OutputLayers(
        matrices[CONTEXTS],
        tables.noise_table,
        matrices[NODES],
        tables.inputs.tree,
        local_rows[CONTEXTS].row_range,
        local_rows[NODES].row_range,
    )
    return input_layer, output_layers


def _split_into_batches(chunk_count: int, chunk_length: int, thread_count: int) -> Iterator[slice]:
    """Yield the chunks of each kernel call. The last batches are small, so that the threads finish together."""
    max_size = min(_MAX_TOKENS_PER_CALL // chunk_length, chunk_count // (_MIN_CALLS_PER_THREAD * thread_count))
    start = 0
    while start < chunk_count:
        size = max(1, min(max_size, (chunk_count - start) // (2 * thread_count)))
        yield slice(start, start + size)
        start += size


def _run_threads(
    trainers: Sequence[Callable[[slice], tuple[int, float]]],
    chunk_count: int,
    chunk_length: int,
    stop_requested: np.ndarray,
    report_progress: Callable[[EpochStats], None],
) -> EpochStats:
    """Run each trainer on its own thread until no chunk is left. Any exception stops and joins all threads."""
    batches = _split_into_batches(chunk_count, chunk_length, len(trainers))
    stats, lock = EpochStats(), threading.Lock()
    all_started = threading.Event()  # The pool cannot join a thread if Ctrl-C arrives while it starts that thread.

    def consume_batches(train_batch: Callable[[slice], tuple[int, float]]) -> None:
        all_started.wait()
        while not stop_requested[0]:
            with lock:
                batch = next(batches, None)
            if batch is None:
                return
            kept_words, loss = train_batch(batch)
            with lock:
                stats.fraction += (batch.stop - batch.start) / chunk_count
                stats.kept_words += kept_words
                stats.loss += loss

    trainers[0](slice(0))  # JIT-compile on the calling thread, where Ctrl-C can interrupt it.
    with ThreadPoolExecutor(len(trainers)) as pool:
        try:
            running = {pool.submit(consume_batches, trainer) for trainer in trainers}
            all_started.set()
            while running:
                finished, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                report_progress(stats)
        finally:
            stop_requested[0] = True
            all_started.set()
    return stats
