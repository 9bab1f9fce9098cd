"""The training loop of skip-gram and CBOW over chunks of the encoded corpus. Threads run it at once, Hogwild style.

Successive center words are trained together as a minibatch. Each token is composed from its pieces once, as it enters
a ring buffer of vectors, and its pieces are updated once, as it leaves. In skip-gram the ring is the minibatch itself.
In CBOW it also spans the window on both sides:

    ... | leaves | . . . . | centers | . . . . | enters | ...
        <------ lag ------><------- lag ------->

A field of `ThreadScratch` is None if its mode is not in use, and Numba then compiles no code for that mode.
"""

from typing import Any, NamedTuple

import numpy as np

from gensim_subword.kernels.composition import (
    AttentionScratch,
    CompositionParameters,
    DenseGradients,
    WordSubwordIndex,
    add_pieces,
    apply_dense_gradient,
    backpropagate_word,
    needs_attention,
)
from gensim_subword.kernels.jit import inline_function, no_allocation_kernel, run_while_compiling
from gensim_subword.kernels.objective import (
    MINIBATCH_SIZE,
    HuffmanTree,
    Minibatch,
    TargetBatch,
    append_negatives,
    assume_shapes,
    fill_tree_path,
    pack_inputs,
    train_targets,
)
from gensim_subword.kernels.prefetching import QUEUE_CAPACITY, enqueue_prefetch, prefetch_queued_rows
from gensim_subword.kernels.rows import LocalRowRange, Trainable, add_row, clear_row, get_local_row
from gensim_subword.kernels.sampling import draw_from_alias_table, hash_counter
from gensim_subword.kernels.simd import WIDTH, assume, load, prefetch, store
from gensim_subword.kernels.windows import (
    NO_WORD,
    ContextWindow,
    TokenBuffer,
    collect_cbow_targets,
    collect_skipgram_targets,
    get_context_weight,
    get_offset_index,
    get_window_span,
    subsample_tokens,
)

DENSE_PERIOD = 1024
"""Tokens between updates of the dense matrices: the position vectors and attention's W1 and W2."""
DENSE_RATE = 0.05
"""Their fraction of the learning rate. At the full rate they change faster than the pieces can adapt."""


class InputLayer(NamedTuple):
    parameters: CompositionParameters
    accumulators: CompositionParameters  # AdaGrad's, for each matrix.
    words: WordSubwordIndex
    word_rates: np.ndarray  # A factor on each word's learning rate.
    output_gradient_scales: np.ndarray  # In skip-gram, a factor on the gradient that each word gives the output rows.
    residuals: np.ndarray  # Added to the composed vectors. It has no rows unless the user assigned or froze vectors.
    locks: np.ndarray  # gensim's `vectors_lockf`, or empty. At 0 the residual is the word's whole vector.
    local_rows: LocalRowRange
    attention_period: int  # Attention is recomputed and trained for one token in this many: a power of two.


class OutputLayers(NamedTuple):
    """The layer of a disabled objective has no rows."""

    contexts: Trainable  # Negative sampling: gensim's `syn1neg`.
    noise: np.ndarray  # The alias table of the noise distribution.
    nodes: Trainable  # Hierarchical softmax: gensim's `syn1`.
    tree: HuffmanTree
    local_contexts: LocalRowRange
    local_nodes: LocalRowRange


class KernelConfig(NamedTuple):
    vocabulary_size: int  # Words with higher indices are rare words, which are inputs but never targets.
    window: ContextWindow
    halo: int  # Tokens read on each side of a chunk, as context only.
    minibatch_size: int  # A power of two, up to MINIBATCH_SIZE.
    lag: int  # How far the ring extends beyond the minibatch: 0 for skip-gram.
    cbow_mean: bool
    negative: int
    max_negatives: int  # In one minibatch.
    seed: int
    stop_requested: np.ndarray


class CbowFactors(NamedTuple):
    """CBOW's word order factors: a row like those of `ContextWindow.factors` for each WIDTH columns of a vector."""

    factors: np.ndarray


class StaticLayout(NamedTuple):
    """Compile-time constants, encoded as tuple lengths. LLVM then unrolls loops over a row and removes dead code."""

    simd_vectors_per_row: tuple[None, ...]
    uses_adagrad: tuple[None, ...]
    uses_positions: tuple[None, ...]
    word_order_blocks: tuple[None, ...]


class ThreadScratch(NamedTuple):
    buffer: TokenBuffer
    ring: np.ndarray
    ring_gradients: np.ndarray
    batch: Minibatch
    targets: TargetBatch
    negatives: np.ndarray  # Drawn in advance, so that their rows can be prefetched.
    target_stamps: np.ndarray  # See `append_negatives`.
    dense: DenseGradients
    attention: AttentionScratch | None
    cbow: CbowFactors | None
    tree_path: TargetBatch | None
    layout: StaticLayout


@inline_function
def _enter_ring(
    inputs: InputLayer, buffer: TokenBuffer, ring: np.ndarray, gradients: np.ndarray, first: int, stop: int, origin: int
) -> None:
    """Compose the centers from `first` to `stop` and clear their gradients. The center `origin` has slot 0."""
    for center in range(first, stop):
        word, slot = buffer.center_words[np.uintp(center)], (center - origin) & (len(ring) - 1)
        clear_row(ring, slot)
        clear_row(gradients, slot)
        if word == NO_WORD:
            continue
        if word < len(inputs.residuals):
            add_row(ring, slot, 1.0, inputs.residuals, word)
            if inputs.locks[word] == 0:
                continue
        add_pieces(inputs.parameters, inputs.local_rows, inputs.words, word, ring, slot)


@inline_function
def _leave_ring(
    inputs: InputLayer,
    buffer: TokenBuffer,
    gradients: np.ndarray,
    attention: AttentionScratch | None,
    dense: DenseGradients,
    first: int,
    stop: int,
    origin: int,
    rate: float,
    attention_count: int,
) -> int:
    """Update the pieces of the centers from `first` to `stop`. Return the running count of those with attention."""
    for center in range(first, stop):
        word, slot = buffer.center_words[np.uintp(center)], (center - origin) & (len(gradients) - 1)
        lock = inputs.locks[word] if 0 <= word < len(inputs.locks) else 1.0
        if word == NO_WORD or lock == 0:
            continue
        through_attention: Any = np.bool_(False)
        if attention is not None and needs_attention(inputs.parameters, inputs.words, word):
            through_attention = attention_count & (inputs.attention_period - 1) == 0
            attention_count += 1
        word_rate = rate * lock * inputs.word_rates[np.uintp(word)]
        backpropagate_word(
            inputs.parameters,
            inputs.accumulators.pieces,
            inputs.local_rows,
            inputs.words,
            word,
            gradients,
            slot,
            word_rate,
            through_attention,
            attention,
            dense,
        )
    return attention_count


@inline_function
def _pool_contexts(
    cbow: CbowFactors | None,
    config: KernelConfig,
    buffer: TokenBuffer,
    ring: np.ndarray,
    pooled: np.ndarray,
    center: int,
    size: int,
    origin: int,
    backward: np.bool_,
) -> None:
    """In CBOW, sum or average each center's context from `ring` into `pooled`. `backward` distributes gradients."""
    if cbow is None:
        return
    for row in range(size):
        first, stop = get_window_span(buffer, config.window, center + row)
        total_weight = 0.0
        for context in range(first, stop):
            total_weight += get_context_weight(buffer, config.window, center + row, context)
        # As in word2vec, each context word gets the whole gradient of a mean, or its fraction of that of a sum.
        scale = 1 / total_weight if config.cbow_mean != backward and total_weight > 0 else 1.0
        if not backward:
            clear_row(pooled, row)
        for context in range(first, stop):
            weight = np.float32(scale * get_context_weight(buffer, config.window, center + row, context))
            slot = (context - origin) & (len(ring) - 1)
            offset_index = np.uintp(get_offset_index(config.window, center + row, context))
            for block in range(len(cbow.factors)):
                factor, column = weight * cbow.factors[block, offset_index], block * WIDTH
                if backward:
                    store(ring, slot, column, load(ring, slot, column) + factor * load(pooled, row, column))
                else:
                    store(pooled, row, column, load(pooled, row, column) + factor * load(ring, slot, column))


@inline_function
def _collect_targets(
    cbow: CbowFactors | None,
    inputs: InputLayer,
    config: KernelConfig,
    buffer: TokenBuffer,
    batch: Minibatch,
    targets: TargetBatch,
    center: int,
    size: int,
) -> int:
    if cbow is None:
        for row in range(MINIBATCH_SIZE):
            word = max(buffer.center_words[np.uintp(center + row)], 0)
            batch.output_gradient_scales[0, row] = inputs.output_gradient_scales[np.uintp(word)]
        return collect_skipgram_targets(
            buffer, config.window, center, size, config.vocabulary_size, targets, batch.factors
        )
    return collect_cbow_targets(buffer, config.window, center, size, config.vocabulary_size, targets)


@inline_function
def _prefetch_words(
    inputs: InputLayer, outputs: OutputLayers, config: KernelConfig, buffer: TokenBuffer, batch: Minibatch, center: int
) -> None:
    """Prefetch the matrix rows of the next minibatch, and the index entries of the two after it."""
    pieces, words = Trainable(inputs.parameters.pieces, inputs.accumulators.pieces), inputs.words
    size, center_words = config.minibatch_size, buffer.center_words
    for upcoming in range(center + size + config.lag, center + 2 * size + config.lag):
        word = center_words[np.uintp(upcoming)]
        prefetch(inputs.word_rates, word)
        prefetch(inputs.output_gradient_scales, word)
        prefetch(words.offsets, center_words[np.uintp(upcoming + 2 * size)])
        first_entry = words.offsets[np.uintp(max(center_words[np.uintp(upcoming + size)], 0))]
        for index in (first_entry, first_entry + WIDTH - 1):  # A word's entries often span two cache lines.
            prefetch(words.rows, index)
            prefetch(words.weights, index)
        if len(inputs.parameters.positions):
            prefetch(words.positions, first_entry)
        if word != NO_WORD:
            for entry in range(np.uintp(words.offsets[np.uintp(word)]), np.uintp(words.offsets[np.uintp(word + 1)])):
                enqueue_prefetch(batch.queue, pieces, get_local_row(inputs.local_rows, words.rows[entry]))
    lead = 0 if config.lag else config.window.radius
    for position in range(buffer.center_positions[center + size], buffer.center_positions[center + 2 * size]):
        target = buffer.words[np.uintp(position + lead)]
        if config.negative and 0 <= target < config.vocabulary_size:
            enqueue_prefetch(batch.queue, outputs.contexts, get_local_row(outputs.local_contexts, target))


@inline_function
def _refill_negatives(alias_table: np.ndarray, negatives: np.ndarray, drawn: int, cursor: int, seed: np.int64) -> int:
    """Move the unused `negatives[cursor:drawn]` to the front, draw the rest, and return the total number."""
    for index in range(drawn - cursor):
        negatives[index] = negatives[cursor + index]
    for index in range(np.uintp(drawn - cursor), np.uintp(len(negatives))):
        negatives[index] = draw_from_alias_table(alias_table, seed + np.int64(index))
    return len(negatives)


@inline_function
def _train_hierarchical_softmax(
    path: TargetBatch | None, outputs: OutputLayers, batch: Minibatch, targets: TargetBatch, count: int, rate: float
) -> float:
    loss = 0.0
    if path is not None:
        for target in range(count):
            depth = fill_tree_path(path, outputs.tree, targets, target)
            loss += train_targets(batch, outputs.nodes, outputs.local_nodes, path, depth, rate)
    return loss


@inline_function
def _apply_dense_gradients(
    values: CompositionParameters, accumulators: CompositionParameters, dense: DenseGradients, rate: float
) -> None:
    apply_dense_gradient(Trainable(values.positions, accumulators.positions), dense.positions, rate)
    apply_dense_gradient(Trainable(values.hidden, accumulators.hidden), dense.hidden, rate)
    apply_dense_gradient(Trainable(values.heads, accumulators.heads), dense.heads, rate)


@inline_function
def _assume_layout(layout: StaticLayout, inputs: InputLayer, outputs: OutputLayers, scratch: ThreadScratch) -> None:
    stride = len(layout.simd_vectors_per_row) * WIDTH
    assume(inputs.parameters.pieces.shape[1] == stride)
    assume(outputs.contexts.values.shape[1] == stride)
    assume(outputs.nodes.values.shape[1] == stride)
    assume(scratch.ring.shape[1] == stride)
    assume(scratch.ring_gradients.shape[1] == stride)
    assume(scratch.targets.weights.shape[1] == MINIBATCH_SIZE)
    assume_shapes(scratch.batch, stride, len(layout.word_order_blocks))
    if not len(layout.uses_adagrad):
        assume(len(inputs.accumulators.pieces) == 0)
        assume(len(outputs.contexts.accumulators) == 0)
        assume(len(outputs.nodes.accumulators) == 0)
    if not len(layout.uses_positions):
        assume(len(inputs.parameters.positions) == 0)


@run_while_compiling("gensim_subword.kernels.precompile")
@no_allocation_kernel
def train_chunks(
    tokens: np.ndarray,
    types: np.ndarray,
    chunks: np.ndarray,
    rates: np.ndarray,
    inputs: InputLayer,
    outputs: OutputLayers,
    config: KernelConfig,
    scratch: ThreadScratch,
) -> tuple[int, float]:
    """Train on `tokens[first:stop]` for each row of `chunks`, from the first to the last rate in its row of `rates`.

    `types` is the token type table of `windows.py`. Returns the number of tokens that subsampling kept, and the loss.
    """
    buffer, ring, gradients, batch, targets, negatives, stamps, dense, attention, cbow, tree_path, layout = scratch
    _assume_layout(layout, inputs, outputs, scratch)
    contexts, local_contexts = outputs.contexts, outputs.local_contexts
    lag, step, random_factors = config.lag, config.minibatch_size, config.window.weights.shape[1]
    kept_count, loss = 0, 0.0
    for chunk in range(len(chunks)):
        first, stop, chunk_kept_count = subsample_tokens(
            tokens, chunks[chunk, 0], chunks[chunk, 1], config.halo, types, config.seed, buffer
        )
        noise_seed = np.int64(hash_counter(chunks[chunk, 0] - config.seed))
        drawn = cursor = attention_count = 0
        kept_count += chunk_kept_count
        for center in range(first - 2 * lag, stop + 2 * lag, step):
            if config.stop_requested[0]:
                return kept_count, loss
            progress = min(max(center - first, 0), stop - first) / max(stop - first, 1)
            rate = rates[chunk, 0] + (rates[chunk, 1] - rates[chunk, 0]) * progress
            origin = first if lag else center
            size = min(step, stop - center)
            if center < stop:
                prefetch_queued_rows(batch.queue, QUEUE_CAPACITY)
                _enter_ring(inputs, buffer, ring, gradients, center + lag, center + lag + step, origin)
                _prefetch_words(inputs, outputs, config, buffer, batch, center)
            if center < first:  # The ring is still filling.
                continue
            if center < stop:
                _pool_contexts(cbow, config, buffer, ring, batch.inputs, center, size, origin, np.bool_(False))
                for row in range(size if lag else 0):
                    clear_row(batch.gradients, row)
                target_count = _collect_targets(cbow, inputs, config, buffer, batch, targets, center, size)
                pack_inputs(batch)
                loss += _train_hierarchical_softmax(tree_path, outputs, batch, targets, target_count, rate)
                if config.negative and target_count:
                    if cursor + 2 * config.max_negatives > drawn:
                        drawn = _refill_negatives(outputs.noise, negatives, drawn, cursor, noise_seed)
                        cursor = 0
                        noise_seed += drawn
                    negative_count = append_negatives(
                        targets,
                        target_count,
                        negatives,
                        cursor,
                        config.negative,
                        config.max_negatives,
                        stamps,
                        center,
                        random_factors,
                    )
                    cursor += negative_count
                    for upcoming in range(np.uintp(cursor), np.uintp(cursor + negative_count)):
                        enqueue_prefetch(batch.queue, contexts, get_local_row(local_contexts, negatives[upcoming]))
                    loss += train_targets(batch, contexts, local_contexts, targets, target_count + negative_count, rate)
                _pool_contexts(cbow, config, buffer, gradients, batch.gradients, center, size, origin, np.bool_(True))
            leaving = center - lag
            attention_count = _leave_ring(
                inputs, buffer, gradients, attention, dense, leaving, leaving + step, origin, rate, attention_count
            )
            if (center - first + step) % DENSE_PERIOD == 0 or center + step >= stop + 2 * lag:
                _apply_dense_gradients(inputs.parameters, inputs.accumulators, dense, rate * DENSE_RATE)
    return kept_count, loss
