"""Computes the next vectors of `model.wv` from the weights, in new arrays, since readers may hold the current ones.

The plain model only composes its words. With `refine`, the vectors are post-processed in one of two ways:

- A full update fits the post-processing to the whole vocabulary and rewrites every word. For a trained model, the
  result is aligned with the previous vectors.
- An incremental update, after a small corpus, applies the existing post-processing to the words that were trained.
  All other words keep their vectors, and so do out-of-vocabulary (OOV) words unless many words were trained.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from gensim_subword._util.arrays import normalize_rows
from gensim_subword._util.progress import track_phase
from gensim_subword._util.threads import WORDS_PER_BATCH, map_batches
from gensim_subword.config import MIN_DIRTY_FRACTION_TO_REWRITE, MIN_POSTPROCESSING_WORDS
from gensim_subword.formats.schema import SavedSyncState
from gensim_subword.kernels.neighbor_scores import find_vocabulary_neighbors
from gensim_subword.kernels.rows import compute_row_checksums
from gensim_subword.kernels.strings import MISSING
from gensim_subword.pieces.edit_tracking import find_changed_rows
from gensim_subword.pieces.encoder import SubwordEncoder
from gensim_subword.pieces.index import create_empty_index, take_words
from gensim_subword.pieces.residual_rows import add_residual_rows, find_unused_rows, map_composer, write_word_vectors
from gensim_subword.pieces.spelling_neighbors import SpellingNeighbors, build_sorted_index
from gensim_subword.pieces.vocabulary import SubwordVocabulary
from gensim_subword.training.divergence import check_divergence
from gensim_subword.training.parameters import CONTEXTS, NODES, ModelParameters, gather_rows
from gensim_subword.training.postprocessing import (
    RETROFIT_NEIGHBOR_COUNT,
    PostprocessingParameters,
    compute_subword_mixing_weight,
    fit_alignment_matrix,
    fit_postprocessing,
    postprocess_vectors,
)
from gensim_subword.training.vocabulary import build_huffman_paths, get_word_counts, get_word_locks
from gensim_subword.vectors.mutation import get_composed_checksums
from gensim_subword.vectors.store import VectorStore

_ALIGNMENT_WORDS = 10_000
_OVERLAP_EXPONENT = 8
_OVERLAP_COEFFICIENTS = np.array([[0, _OVERLAP_EXPONENT, 0]], np.float64)
"""Scores a shared prefix as overlap ** _OVERLAP_EXPONENT, and has no row for a shared suffix or a misspelling.

Words that share only a suffix ("nurse", "purse") are mostly unrelated, and retrofitting would make them neighbors.
"""


@dataclass(frozen=True)
class SyncState:
    """Records what the next update must do. "The fit" is the latest full update."""

    checksums: np.ndarray
    """The checksum of each word's vector when training last wrote or read it."""
    is_dirty: np.ndarray
    """Marks the words whose weights changed since the last update."""
    is_added_since_fit: np.ndarray
    """Marks the words that got their subwords after the fit."""
    postprocessing: PostprocessingParameters | None = None
    """None before the first training, and for the plain model."""
    fitted_piece_count: int = 0
    """The number of subwords at the fit. These have the same row indices in the vectors and in the weights."""
    fitted_token_count: int = 0
    update_token_count: int = 0
    """The total corpus sizes up to the fit, and since then."""
    needs_full_update: bool = False
    preserves_space: bool = False
    """Whether the next full update keeps the current post-processing matrices instead of refitting them."""
    is_trained: bool = False
    """Whether the weights are pretrained, or were trained on the vocabulary's text. Further runs are then updates."""

    @classmethod
    def create(cls, word_count: int = 0) -> Self:
        return cls(np.zeros(word_count, np.int64), np.zeros(word_count, bool), np.zeros(word_count, bool))

    def with_word_order(self, sources: np.ndarray) -> Self:
        """Make word `i` the former word `sources[i]`, or a new word if that index is past the end."""
        return replace(
            self,
            checksums=gather_rows(self.checksums, sources),
            is_dirty=gather_rows(self.is_dirty, sources),
            is_added_since_fit=gather_rows(self.is_added_since_fit, sources),
            postprocessing=self.postprocessing and self.postprocessing.with_word_order(sources, len(self.is_dirty)),
        )

    def with_word_count(self, word_count: int) -> Self:
        padding = (0, word_count - len(self.is_dirty))
        return replace(
            self,
            checksums=np.pad(self.checksums, padding),
            is_dirty=np.pad(self.is_dirty, padding),
            is_added_since_fit=np.pad(self.is_added_since_fit, padding),
        )

    def with_dirty_words(self, words: np.ndarray, are_new: bool = False) -> Self:
        is_dirty, is_added = self.is_dirty.copy(), self.is_added_since_fit.copy()
        is_dirty[words] = True
        is_added[words] |= are_new
        return replace(self, is_dirty=is_dirty, is_added_since_fit=is_added)

    def to_state(self) -> SavedSyncState:
        return {
            "fingerprints": self.checksums,
            "is_behind": self.is_dirty,
            "is_late": self.is_added_since_fit,
            "finishing": self.postprocessing.to_state() if self.postprocessing else None,
            "finished_pieces": self.fitted_piece_count,
            "finished_tokens": self.fitted_token_count,
            "later_tokens": self.update_token_count,
            "finishes_all": self.needs_full_update,
            "keeps_space": self.preserves_space,
            "is_trained": self.is_trained,
        }

    @classmethod
    def from_state(cls, state: SavedSyncState) -> Self:
        return cls(
            checksums=state["fingerprints"],
            is_dirty=state["is_behind"],
            is_added_since_fit=state["is_late"],
            postprocessing=PostprocessingParameters.from_state(state["finishing"]) if state["finishing"] else None,
            fitted_piece_count=state["finished_pieces"],
            fitted_token_count=state["finished_tokens"],
            update_token_count=state["later_tokens"],
            needs_full_update=state["finishes_all"],
            preserves_space=state["keeps_space"],
            is_trained=state.get("is_trained", False),
        )


class VectorUpdate(NamedTuple):
    subwords: SubwordEncoder
    vectors: np.ndarray
    composed_checksums: np.ndarray
    state: SyncState


def add_context_vectors(wv: VectorStore, weights: ModelParameters) -> ModelParameters:
    """Under hierarchical softmax alone, derive each word's context vector as the signed sum of its path's nodes."""
    if CONTEXTS in weights.outputs or NODES not in weights.outputs or not weights.has_rows.any():
        return weights
    offsets, nodes, codes = build_huffman_paths(wv, np.flatnonzero(weights.has_rows))
    paths = sparse.csr_array((1 - 2 * codes.astype(np.float32), nodes, offsets), (len(wv), len(weights)))
    return replace(weights, outputs=weights.outputs | {CONTEXTS: paths @ weights.outputs[NODES][: len(weights)]})


@track_phase("finishing")
def compute_vector_update(wv: VectorStore, weights: ModelParameters, state: SyncState, workers: int) -> VectorUpdate:
    """Compute the vectors of the whole vocabulary. Locked words, and those assigned since they trained, keep theirs."""
    if weights.refinement and (state.postprocessing or state.needs_full_update):
        postprocess = _postprocess_all if state.needs_full_update else _postprocess_incrementally
        subwords, words, composed, state = postprocess(wv, add_context_vectors(wv, weights), state, workers)
        trained = composed
    else:
        subwords, words = weights.subwords, np.flatnonzero(weights.has_rows)
        composed = subwords.composer.compose(subwords.subword_index, workers)
        if len(words) < len(composed):
            composed = composed[words]
        trained = weights.add_residuals(words, composed)
        check_divergence(trained)

    is_kept = find_changed_rows(wv.vectors, state.checksums, words)
    is_kept |= weights.is_frozen[words] | (get_word_locks(wv)[words] == 0)
    is_kept &= words < len(wv.vectors)
    trained_checksums = compute_row_checksums(trained)
    checksums = state.checksums.copy()
    checksums[words[~is_kept]] = trained_checksums[~is_kept]
    is_dirty = np.zeros(len(wv), bool)
    state = replace(state, checksums=checksums, is_dirty=is_dirty, needs_full_update=False, preserves_space=False)

    if wv.subwords.unit_length:  # Normalization lasts through build_vocab(update=True), until an epoch begins.
        subwords = replace(subwords, unit_length=True)
        trained, composed = normalize_rows(trained), normalize_rows(composed)
    composed_checksums = get_composed_checksums(wv).copy()
    composed_checksums[words] = trained_checksums if trained is composed else compute_row_checksums(composed)
    if len(words) == len(wv) and not is_kept.any():
        return VectorUpdate(subwords, trained, composed_checksums, state)
    vectors = np.empty((len(wv), wv.vector_size), np.float32)
    vectors[: len(wv.vectors)] = wv.vectors
    vectors[words[~is_kept]] = trained[~is_kept]
    return VectorUpdate(subwords, vectors, composed_checksums, state)


def _find_retrofit_neighbors(
    vocabulary: SubwordVocabulary, neighbors: SpellingNeighbors, token_rows: np.ndarray, workers: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each word, return the indices of the words that share a long prefix with it, and their overlaps."""
    has_token = token_rows != MISSING
    row_to_word = np.full(len(vocabulary), MISSING, np.int32)
    row_to_word[token_rows[has_token]] = np.flatnonzero(has_token)
    neighbor_to_word = np.append(row_to_word[neighbors.rows], MISSING)
    index = build_sorted_index(vocabulary.table, neighbors.rows, has_suffixes=False)
    indices = np.full((len(token_rows), RETROFIT_NEIGHBOR_COUNT), MISSING, np.int32)
    overlaps = np.zeros(indices.shape, np.float32)
    log_counts = neighbors.weighting.log_counts

    def search_batch(batch: slice) -> None:
        queries = index.orders[0, batch]
        found, scores = find_vocabulary_neighbors(
            vocabulary.table, index, log_counts, _OVERLAP_COEFFICIENTS, batch, RETROFIT_NEIGHBOR_COUNT
        )
        indices[neighbor_to_word[queries]] = neighbor_to_word[found]
        overlaps[neighbor_to_word[queries]] = scores ** (1 / _OVERLAP_EXPONENT)

    map_batches(search_batch, len(neighbors.rows), WORDS_PER_BATCH, workers)
    return indices, overlaps


def _restore_frozen_vectors(wv: VectorStore, weights: ModelParameters, words: np.ndarray, vectors: np.ndarray) -> None:
    """Copy the frozen words' actual vectors into `vectors`, since out-of-vocabulary words are composed from them."""
    is_frozen = weights.is_frozen[words]
    vectors[is_frozen] = wv.vectors[words[is_frozen]]


def _postprocess_all(
    wv: VectorStore, weights: ModelParameters, state: SyncState, workers: int
) -> tuple[SubwordEncoder, np.ndarray, np.ndarray, SyncState]:
    """Run a full update. Return the new subwords, the indices of the updated words, their vectors and the state."""
    assert weights.refinement
    trained, words, counts = weights.subwords, np.flatnonzero(weights.has_rows), get_word_counts(wv)
    vocabulary, token_rows = trained.vocabulary.add_word_tokens([wv.index_to_key[word] for word in words.tolist()])
    neighbors = SpellingNeighbors.from_counts(token_rows, counts[words], trained.composer.has_attention)
    postprocessing = state.postprocessing or PostprocessingParameters.create_identity(wv.vector_size)
    composed = None
    if not state.preserves_space or (state.postprocessing is None and weights.is_frozen.any()):
        mixing_weight = postprocessing.subword_mixing_weight
        if not state.preserves_space:
            mixing_weight = compute_subword_mixing_weight(weights, counts)
        composed = weights.compose_vectors(np.arange(len(wv)), mixing_weight, workers)
        check_divergence(composed)
        all_token_rows = np.full(len(wv), MISSING, np.int32)
        all_token_rows[words] = token_rows
        indices, overlaps = _find_retrofit_neighbors(vocabulary, neighbors, all_token_rows, workers)
        fitted = fit_postprocessing(weights, weights.refinement, counts, composed, indices, overlaps, workers)
        if state.preserves_space:  # Frozen words determine the space, so only retrofitting applies.
            fitted = replace(
                postprocessing, neighbor_indices=fitted.neighbor_indices, retrofit_weights=fitted.retrofit_weights
            )
        elif (
            state.is_trained
            and len(words) >= MIN_POSTPROCESSING_WORDS  # Fewer words have no fitted transform that moves their space.
            and not trained.composer.parameters.multiplies_positions  # `mp` cannot be rotated.
        ):
            sample = words[words < len(wv.vectors)][:_ALIGNMENT_WORDS]
            refitted = postprocess_vectors(weights, fitted, sample, workers, composed)
            alignment = fit_alignment_matrix(refitted, wv.vectors[sample])
            fitted = replace(fitted, whitening=fitted.whitening @ alignment, piece_map=fitted.piece_map @ alignment)
        postprocessing = fitted
    vectors = postprocess_vectors(weights, postprocessing, words, workers, composed)
    del composed  # Lowers the peak memory.
    _restore_frozen_vectors(wv, weights, words, vectors)
    check_divergence(vectors)

    extra_row_count = len(vocabulary) - len(trained.vocabulary) + len(words)
    composer = map_composer(trained.composer, postprocessing.piece_map, extra_row_count, workers)
    subwords = SubwordEncoder(vocabulary, composer, create_empty_index(0), neighbors)
    subwords = add_residual_rows(subwords, words, weights.get_subword_rows(words))
    subwords.composer.get_matrix("pieces")[find_unused_rows(subwords)] = 0  # Saved files omit such rows.
    write_word_vectors(subwords, words, token_rows, vectors, workers)
    state = replace(
        state,
        postprocessing=postprocessing,
        fitted_piece_count=len(trained.vocabulary),
        is_added_since_fit=np.zeros(len(wv), bool),
    )
    return subwords, words, vectors, state


def _postprocess_incrementally(
    wv: VectorStore, weights: ModelParameters, state: SyncState, workers: int
) -> tuple[SubwordEncoder, np.ndarray, np.ndarray, SyncState]:
    """Run an incremental update, with the same return values as `_postprocess_all`.

    Subwords added since the fit are rewritten too, so the residual rows of all words added since then are recomputed.
    If many words are dirty, so are all subwords and residual rows. OOV words then follow the words that moved.
    """
    postprocessing, current, trained = state.postprocessing, wv.subwords, weights.subwords
    assert postprocessing and current.neighbors
    rewrites_all = state.is_dirty.mean() >= MIN_DIRTY_FRACTION_TO_REWRITE
    words = np.flatnonzero(weights.has_rows if rewrites_all else state.is_dirty | state.is_added_since_fit)
    is_dirty = state.is_dirty[words]
    vectors = np.empty((len(words), wv.vector_size), np.float32)
    vectors[is_dirty] = postprocess_vectors(weights, postprocessing, words[is_dirty], workers)
    vectors[~is_dirty] = current.composer.compose(take_words(current.subword_index, words[~is_dirty]), workers)
    _restore_frozen_vectors(wv, weights, words, vectors)
    check_divergence(vectors)

    # An added subword has the row `source_rows[i]` in the weights, and `target_rows[i]` in the vectors.
    source_rows = np.arange(state.fitted_piece_count, len(trained.vocabulary))
    source_rows = source_rows[~trained.vocabulary.get_word_mask(source_rows)]
    vocabulary, target_rows = current.vocabulary.add_names(trained.vocabulary.names.take(source_rows))
    vocabulary, token_rows = vocabulary.add_word_tokens([wv.index_to_key[word] for word in words.tolist()])
    index = weights.get_subword_rows(words)
    is_added = index.rows >= state.fitted_piece_count
    index.rows[is_added] = target_rows[source_rows.searchsorted(index.rows[is_added])]

    neighbors = current.neighbors.merge(SpellingNeighbors.from_counts(token_rows, get_word_counts(wv)[words]))
    subwords = SubwordEncoder(vocabulary, current.composer.copy(), current.subword_index, neighbors)
    subwords = add_residual_rows(subwords, words, index)
    if rewrites_all:
        fitted_rows = np.flatnonzero(~trained.vocabulary.get_word_mask(np.arange(state.fitted_piece_count)))
        source_rows, target_rows = np.append(fitted_rows, source_rows), np.append(fitted_rows, target_rows)
    subword_vectors = trained.composer.get_matrix("pieces")[source_rows] @ postprocessing.piece_map
    subwords.composer.get_matrix("pieces")[target_rows] = subword_vectors
    write_word_vectors(subwords, words, token_rows, vectors, workers)
    # The other words differ from their stored vectors only by rounding.
    return subwords, words[is_dirty], vectors[is_dirty], state
