"""Allocates one thread's working memory for the training kernel.

The kernel checks no bounds and allocates nothing, so every buffer here must have the size of its worst case.
"""

import numpy as np

from gensim_subword.kernels.composition import DenseGradients, allocate_attention_scratch
from gensim_subword.kernels.objective import (
    MINIBATCH_SIZE,
    STAMP_COUNT,
    TARGET_BLOCK_SIZE,
    Minibatch,
    TargetBatch,
    allocate_packed_errors,
)
from gensim_subword.kernels.packing import allocate_packed
from gensim_subword.kernels.prefetching import QUEUE_CAPACITY, PrefetchQueue
from gensim_subword.kernels.rows import ALIGNMENT, allocate_aligned, allocate_padded, ensure_padded
from gensim_subword.kernels.simd import WIDTH
from gensim_subword.kernels.tiles import TILE_ROWS
from gensim_subword.kernels.train import (
    CbowFactors,
    InputLayer,
    KernelConfig,
    OutputLayers,
    StaticLayout,
    ThreadScratch,
)
from gensim_subword.kernels.windows import NO_WORD, TokenBuffer
from gensim_subword.pieces.index import count_words
from gensim_subword.training.word_order import compute_block_size, expand_block_factors

_NOISE_BATCH_SIZE = 256


def _allocate_targets(capacity: int) -> TargetBatch:
    size = capacity + 1
    return TargetBatch(np.zeros(size, np.int64), allocate_padded(size, MINIBATCH_SIZE), *np.zeros((2, size), np.int64))


def _allocate_minibatch(
    inputs: np.ndarray, gradients: np.ndarray, vector_size: int, factors: np.ndarray, compute_loss: bool
) -> Minibatch:
    stride = inputs.shape[1]
    counters = allocate_aligned(ALIGNMENT).view(np.int64)  # A whole cache line, to prevent false sharing.
    return Minibatch(
        inputs,
        gradients,
        ensure_padded(np.ones((1, MINIBATCH_SIZE))),
        vector_size,
        factors,
        compute_block_size(vector_size),
        bool(compute_loss),
        PrefetchQueue(np.zeros(QUEUE_CAPACITY, np.intp), counters, stride * inputs.itemsize),
        packed_inputs=allocate_packed(inputs),
        transposed_inputs=allocate_padded(stride, MINIBATCH_SIZE),
        packed_targets=allocate_packed(allocate_padded(TARGET_BLOCK_SIZE, stride)),
        scores=allocate_padded((len(factors) + 1) * TARGET_BLOCK_SIZE, MINIBATCH_SIZE),
        errors=allocate_packed_errors(factors),
        target_gradients=allocate_padded(TILE_ROWS, stride),
    )


def make_scratch(
    inputs: InputLayer,
    outputs: OutputLayers,
    config: KernelConfig,
    vector_size: int,
    max_chunk_length: int,
    compute_loss: bool,
) -> ThreadScratch:
    """Return buffers for chunks of up to `max_chunk_length` tokens. Those of disabled features are None."""
    parameters, window, lag = inputs.parameters, config.window, config.lag
    stride, is_cbow = parameters.pieces.shape[1], lag > 0
    margin = 2 * lag + window.radius + 6 * MINIBATCH_SIZE
    length = max_chunk_length + 2 * (config.halo + margin)
    words, center_words = np.full((2, length), NO_WORD, np.int32)
    sentence_first, sentence_stop, target_indices, center_positions = np.zeros((4, length), np.int32)
    tokens = TokenBuffer(words, sentence_first, sentence_stop, target_indices, center_words, center_positions, margin)

    ring_size = 1 << (2 * lag + MINIBATCH_SIZE - 1).bit_length()  # A power of two, so that a bit mask wraps an index.
    ring, ring_gradients = allocate_padded(ring_size, stride), allocate_padded(ring_size, stride)
    # Where centers are sampled, the windows of a minibatch need not overlap.
    context_count = min(MINIBATCH_SIZE * (2 * window.radius + 1), max_chunk_length + 2 * window.radius)
    targets = _allocate_targets(context_count + config.max_negatives)
    if is_cbow:  # CBOW applies the word-order factors when it averages the context, not in the scores.
        vectors, gradients = allocate_padded(MINIBATCH_SIZE, stride), allocate_padded(MINIBATCH_SIZE, stride)
        score_factors = window.factors[:0]
    else:
        vectors, gradients = ring, ring_gradients
        score_factors = np.pad(window.factors, ((0, 0), (0, targets.weights.size)))
    attention = None
    if len(parameters.heads):
        attention = allocate_attention_scratch(parameters, inputs.words, 0, count_words(inputs.words))
    has_adagrad, has_positions = len(inputs.accumulators.pieces) > 0, len(parameters.positions) > 0
    tuple_lengths = stride // WIDTH, has_adagrad, has_positions, len(score_factors)
    return ThreadScratch(
        buffer=tokens,
        ring=ring,
        ring_gradients=ring_gradients,
        batch=_allocate_minibatch(vectors, gradients, vector_size, score_factors, compute_loss),
        targets=targets,
        negatives=np.zeros(4 * config.max_negatives + _NOISE_BATCH_SIZE, np.int32),
        target_stamps=np.zeros(STAMP_COUNT, np.int32),
        dense=DenseGradients(*(allocate_padded(*getattr(parameters, name).shape) for name in DenseGradients._fields)),
        attention=attention,
        cbow=CbowFactors(expand_block_factors(window.factors, vector_size)[::WIDTH].copy()) if is_cbow else None,
        tree_path=_allocate_targets(int(np.diff(outputs.tree.offsets).max(initial=0)))
        if len(outputs.nodes.values)
        else None,
        layout=StaticLayout._make((None,) * length for length in tuple_lengths),
    )
