"""Logistic regression of a minibatch of input vectors against output rows: negative sampling and hierarchical softmax.

Each pair of a target (an output row u) and an input x has a signed weight: +w for the label 1, and -w for 0. So

    loss = |w| softplus(s) - max(w, 0) s,   error = -d loss / d s = max(w, 0) - |w| sigmoid(s)
    s = sum_b f_b u_b . x_b

where b runs over blocks of dimensions. The factor f of the first blocks encodes word order: it depends on the offset
between the two words. That of the last block is 1. The scores, the input gradients and the target gradients are three
matrix products (see `tiles.py`), in which each input has one SIMD lane.
"""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.activations import exp, softplus
from gensim_subword.kernels.jit import inline_function
from gensim_subword.kernels.packing import MAX_QUANTIZED_NORM, PackedMatrix, assume_width, pack_rows, quantize
from gensim_subword.kernels.prefetching import PrefetchQueue, prefetch_queued_rows
from gensim_subword.kernels.rows import LocalRowRange, Trainable, allocate_padded, apply_gradient, get_local_row
from gensim_subword.kernels.simd import (
    WIDTH,
    SimdVector,
    absolute,
    assume,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    store,
)
from gensim_subword.kernels.tiles import (
    TILE_ROWS,
    VALUES_PER_SLOT,
    multiply_tile,
    pack_concatenated,
    pack_interleaved,
    transpose_block,
)

MINIBATCH_SIZE = WIDTH
TARGET_BLOCK_SIZE = 48
"""Targets that are scored before any of them is updated."""
NEGATIVE_WEIGHT = 2.0
"""A shared negative stands for at most this many of word2vec's samples. At 4 the vectors get worse."""
STAMP_COUNT = 4096
RANDOM_OFFSETS = 1024
"""The number of randomly drawn word offsets, from which negatives take their word order factors."""

_ALL_INPUTS = np.arange(MINIBATCH_SIZE)
_FULL_INPUT_MASK = 2**MINIBATCH_SIZE - 1
_MINIBATCH_SLOTS = MINIBATCH_SIZE // VALUES_PER_SLOT
_PREFETCHES_PER_TILE = TILE_ROWS // 4


class TargetBatch(NamedTuple):
    """The output rows that a minibatch is trained against. The arrays need one spare element."""

    rows: np.ndarray
    weights: np.ndarray  # Targets x MINIBATCH_SIZE.
    input_masks: np.ndarray  # A bit for each input whose weight may be nonzero.
    factor_offsets: np.ndarray  # The column of `Minibatch.factors` that applies to the first input.


class Minibatch(NamedTuple):
    inputs: np.ndarray
    gradients: np.ndarray
    output_gradient_scales: np.ndarray  # One row: a factor on the gradient that each input gives the targets.
    vector_size: int  # Without padding.
    factors: np.ndarray  # A row for each word order block.
    block_size: int
    compute_loss: bool
    queue: PrefetchQueue
    # The operands and results of the three products. Scores and errors have TARGET_BLOCK_SIZE rows for each block.
    packed_inputs: PackedMatrix
    transposed_inputs: np.ndarray
    packed_targets: PackedMatrix
    scores: np.ndarray
    errors: PackedMatrix
    target_gradients: np.ndarray


class HuffmanTree(NamedTuple):
    """Word `i` takes branch `codes[j]` at inner node `nodes[j]`, for j from `offsets[i]` to `offsets[i + 1]`."""

    offsets: np.ndarray
    nodes: np.ndarray
    codes: np.ndarray


def allocate_packed_errors(factors: np.ndarray) -> PackedMatrix:
    """Allocate `Minibatch.errors`, with the smallest scale at which a sum of TARGET_BLOCK_SIZE products fits int32."""
    row_count = (len(factors) + 1) * TARGET_BLOCK_SIZE
    max_error = NEGATIVE_WEIGHT * np.abs(factors).max(initial=1)
    scale = np.full(1, max_error * TARGET_BLOCK_SIZE * MAX_QUANTIZED_NORM / 2**31, np.float32)
    return PackedMatrix(allocate_padded(row_count, MINIBATCH_SIZE), allocate_padded(row_count, MINIBATCH_SIZE), scale)


@inline_function
def assume_shapes(batch: Minibatch, stride: int, word_order_blocks: int) -> None:
    assume(batch.inputs.shape[1] == stride)
    assume(batch.gradients.shape[1] == stride)
    assume(batch.target_gradients.shape[1] == stride)
    assume(batch.queue.row_bytes == 4 * stride)
    assume(batch.transposed_inputs.shape[1] == MINIBATCH_SIZE)
    assume(batch.scores.shape[1] == MINIBATCH_SIZE)
    assume_width(batch.packed_inputs, stride)
    assume_width(batch.packed_targets, stride)
    assume_width(batch.errors, MINIBATCH_SIZE)
    assume(len(batch.factors) == word_order_blocks)


@inline_function
def pack_inputs(batch: Minibatch) -> None:
    if VALUES_PER_SLOT > 1:  # Otherwise `packed_inputs` is a view of the inputs.
        pack_rows(batch.packed_inputs, batch.inputs, _ALL_INPUTS, 0, MINIBATCH_SIZE)
    for slot in range(0, batch.inputs.shape[1] // VALUES_PER_SLOT, WIDTH):
        transpose_block(batch.transposed_inputs, batch.packed_inputs.within_rows, slot)


@inline_function
def _compute_scores(batch: Minibatch, count: int) -> None:
    """Write each block's dot products of the inputs with `count` packed targets."""
    targets, scale = batch.packed_targets.within_rows, batch.packed_targets.scale[0] * batch.packed_inputs.scale[0]
    slots_per_vector = WIDTH // VALUES_PER_SLOT
    slot_count = batch.vector_size // WIDTH * slots_per_vector + min(batch.vector_size % WIDTH, slots_per_vector)
    for tile in range(0, count, TILE_ROWS):
        for block in range(len(batch.factors) + 1):
            start = block * batch.block_size // VALUES_PER_SLOT
            stop = start + batch.block_size // VALUES_PER_SLOT if block < len(batch.factors) else slot_count
            multiply_tile(
                batch.scores,
                (block * TARGET_BLOCK_SIZE + tile, 0),
                False,
                targets,
                tile * targets.shape[1] + start,
                (targets.shape[1], 1),
                batch.transposed_inputs,
                (start, 0),
                stop - start,
                scale,
            )
        prefetch_queued_rows(batch.queue, 2 * _PREFETCHES_PER_TILE)


@inline_function
def _compute_error(weights: SimdVector, exp_minus_score: SimdVector) -> SimdVector:
    return maximum(weights, 0) - absolute(weights) / (1 + exp_minus_score)


@inline_function
def _store_errors(batch: Minibatch, row: int, even: SimdVector, odd: SimdVector, inverse_scale: np.float32) -> None:
    """Pack the errors of the targets `row` and `row + 1`, for the input gradients and for the target gradients."""
    scales, packed_row = load(batch.output_gradient_scales, 0, 0), row // VALUES_PER_SLOT
    interleaved = pack_interleaved(quantize(even, inverse_scale), quantize(odd, inverse_scale))
    store(batch.errors.across_rows, packed_row, 0, interleaved)
    concatenated = pack_concatenated(quantize(scales * even, inverse_scale), quantize(scales * odd, inverse_scale))
    store(batch.errors.within_rows, packed_row, 0, concatenated)


@inline_function
def _compute_errors(batch: Minibatch, targets: TargetBatch, first: int, count: int) -> float:
    """Write each block's errors, which are the pairs' errors times its factors. Return the loss if `compute_loss`."""
    last_block, losses = len(batch.factors) * TARGET_BLOCK_SIZE, splat(0)
    inverse_scale = np.float32(1) / batch.errors.scale[0]
    for row in range(count):  # With two short loops, the CPU overlaps more iterations than with one.
        scores = load(batch.scores, last_block + row, 0)
        for block in range(len(batch.factors)):
            factors = load(batch.factors, block, targets.factor_offsets[np.uintp(first + row)])
            scores += factors * load(batch.scores, block * TARGET_BLOCK_SIZE + row, 0)
        store(batch.scores, last_block + row, 0, exp(0 - scores))
        if batch.compute_loss:
            weights = load(targets.weights, first + row, 0)
            losses += absolute(weights) * softplus(scores) - maximum(weights, 0) * scores
    for row in range(0, count, VALUES_PER_SLOT):
        even = _compute_error(load(targets.weights, first + row, 0), load(batch.scores, last_block + row, 0))
        odd = splat(0)
        if VALUES_PER_SLOT > 1 and row + 1 < count:
            odd = _compute_error(load(targets.weights, first + row + 1, 0), load(batch.scores, last_block + row + 1, 0))
        _store_errors(batch, last_block + row, even, odd, inverse_scale)
        for block in range(len(batch.factors)):
            factors = load(batch.factors, block, targets.factor_offsets[np.uintp(first + row)])
            odd_factors = load(
                batch.factors, block, targets.factor_offsets[np.uintp(first + row + VALUES_PER_SLOT - 1)]
            )
            _store_errors(batch, block * TARGET_BLOCK_SIZE + row, even * factors, odd * odd_factors, inverse_scale)
    return reduce_sum(losses)


@inline_function
def _get_block(batch: Minibatch, column: int) -> int:
    block = 0
    while block < len(batch.factors) and column >= (block + 1) * batch.block_size:
        block += 1
    return block


@inline_function
def _merge_input_masks(targets: TargetBatch, first: int, count: int) -> int:
    mask = 0
    for target in range(np.uintp(first), np.uintp(first + count)):
        mask |= targets.input_masks[target]
    return mask


@inline_function
def _accumulate_input_gradients(batch: Minibatch, targets: TargetBatch, first: int, count: int) -> None:
    """Add error * target to each input's gradient. A tile of inputs skips the targets where its weights are all 0."""
    packed_rows = (count + VALUES_PER_SLOT - 1) // VALUES_PER_SLOT
    scale = batch.errors.scale[0] * batch.packed_targets.scale[0]
    for tile in range(0, MINIBATCH_SIZE, TILE_ROWS):
        tile_mask, start = (2**TILE_ROWS - 1) << tile, 0
        while start < packed_rows:
            stop = packed_rows if TILE_ROWS == MINIBATCH_SIZE else start
            while (
                stop < packed_rows
                and _merge_input_masks(targets, first + VALUES_PER_SLOT * stop, VALUES_PER_SLOT) & tile_mask
            ):
                stop += 1
            for column in range(0, batch.inputs.shape[1] if stop > start else 0, WIDTH):
                error_row = _get_block(batch, column) * (TARGET_BLOCK_SIZE // VALUES_PER_SLOT) + start
                multiply_tile(
                    batch.gradients,
                    (tile, column),
                    True,
                    batch.errors.across_rows,
                    error_row * MINIBATCH_SIZE + tile,
                    (1, MINIBATCH_SIZE),
                    batch.packed_targets.across_rows,
                    (start, column),
                    stop - start,
                    scale,
                )
                prefetch_queued_rows(batch.queue, _PREFETCHES_PER_TILE)
            start = stop + 1


@inline_function
def _update_targets(
    batch: Minibatch, layer: Trainable, targets: TargetBatch, first: int, count: int, rate: float
) -> None:
    """Update each target's row by error * input. A tile of targets skips the inputs where its weights are all 0."""
    scale = batch.errors.scale[0] * batch.packed_inputs.scale[0]
    for tile in range(0, count, TILE_ROWS):
        tile_size, start, stop = min(TILE_ROWS, count - tile), 0, _MINIBATCH_SLOTS
        mask = _merge_input_masks(targets, first + tile, tile_size)
        while start < stop and not mask >> (VALUES_PER_SLOT * start) & (2**VALUES_PER_SLOT - 1):
            start += 1
        while start < stop and not mask >> (VALUES_PER_SLOT * (stop - 1)):
            stop -= 1
        for column in range(0, batch.inputs.shape[1], WIDTH):
            error_row = _get_block(batch, column) * TARGET_BLOCK_SIZE + tile
            multiply_tile(
                batch.target_gradients,
                (0, column),
                False,
                batch.errors.within_rows,
                error_row * _MINIBATCH_SLOTS + start,
                (_MINIBATCH_SLOTS, 1),
                batch.packed_inputs.across_rows,
                (start, column),
                stop - start,
                scale,
            )
            prefetch_queued_rows(batch.queue, _PREFETCHES_PER_TILE)
        for index in range(tile_size):
            row = targets.rows[np.uintp(first + tile + index)]
            for column in range(0, batch.inputs.shape[1], WIDTH):
                apply_gradient(layer, row, column, load(batch.target_gradients, index, column), splat(rate))


@inline_function
def train_targets(
    batch: Minibatch, layer: Trainable, local_rows: LocalRowRange, targets: TargetBatch, count: int, rate: float
) -> float:
    """Update the rows of `count` targets and add to the input gradients. Return the loss if `compute_loss`.

    `pack_inputs` must run first. This overwrites `targets`.
    """
    for target in range(np.uintp(count)):
        targets.rows[target] = get_local_row(local_rows, targets.rows[target])
    targets.input_masks[count], targets.factor_offsets[count] = 0, 0  # Pads an odd count to a whole slot.
    loss = 0.0
    for first in range(0, count, TARGET_BLOCK_SIZE):
        size = min(TARGET_BLOCK_SIZE, count - first)
        pack_rows(batch.packed_targets, layer.values, targets.rows, first, size)
        _compute_scores(batch, size)
        loss += _compute_errors(batch, targets, first, size)
        _accumulate_input_gradients(batch, targets, first, size)
        _update_targets(batch, layer, targets, first, size, rate)
    return loss


@inline_function
def count_shared_negatives(target_weight: float | np.float32, negative: int) -> int:
    """Return the number of negatives, a multiple of 4, for an input whose targets' weights sum to `target_weight`."""
    return int(np.ceil(max(1.0, target_weight / NEGATIVE_WEIGHT) * negative / 4 - 0.01)) * 4


@inline_function
def append_negatives(
    targets: TargetBatch,
    target_count: int,
    negatives: np.ndarray,
    cursor: int,
    negative: int,
    max_count: int,
    stamps: np.ndarray,
    stamp: int,
    random_factors: int,
) -> int:
    """Append negatives from `negatives[cursor:]`, which all inputs share, and return their number.

    Their weights give the expected gradient of `negative` samples per pair, of which word2vec skips any that equals
    the pair's target. To find those quickly, each target writes the minibatch's `stamp` to its hash in `stamps`. Each
    negative takes the word order factors of a random offset, which are in the columns from `random_factors` on.
    """
    totals = splat(0)
    for target in range(target_count):
        totals += load(targets.weights, target, 0)
        stamps[targets.rows[target] & (STAMP_COUNT - 1)] = stamp
    count = min(count_shared_negatives(reduce_max(totals), negative), max_count)
    scale = np.float32(-negative / count)
    for sample in range(count):
        row, index, weights = negatives[np.uintp(cursor + sample)], np.uintp(target_count + sample), totals
        if stamps[row & (STAMP_COUNT - 1)] == stamp:
            for target in range(target_count):
                if targets.rows[target] == row:
                    weights = weights - load(targets.weights, target, 0)
        store(targets.weights, target_count + sample, 0, scale * maximum(weights, 0))
        targets.rows[index], targets.input_masks[index] = row, _FULL_INPUT_MASK
        targets.factor_offsets[index] = random_factors + ((37 * stamp + MINIBATCH_SIZE * sample) & (RANDOM_OFFSETS - 1))
    return count


@inline_function
def fill_tree_path(path: TargetBatch, tree: HuffmanTree, targets: TargetBatch, target: int) -> int:
    """Fill `path` with the inner nodes that lead to the word of `target`, and return their number."""
    first, stop = tree.offsets[targets.rows[target]], tree.offsets[targets.rows[target] + 1]
    for depth in range(stop - first):
        path.rows[depth], path.input_masks[depth] = tree.nodes[first + depth], targets.input_masks[target]
        sign = 1 - 2 * np.int32(tree.codes[first + depth])
        store(path.weights, depth, 0, sign * load(targets.weights, target, 0))
    return stop - first
