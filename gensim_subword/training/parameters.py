"""The trainable parameters of a model: subword matrices, output layers and optimizer state.

Training writes to these arrays, and post-processing only reads them. Matrices are padded to the SIMD width, so readers
slice them to `vector_size`. Arguments named `words` are arrays of vocabulary indices, unless they are lists of tokens.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gensim_subword._util.threads import WORDS_PER_BATCH, map_batches
from gensim_subword.config import MAX_HOT_ROWS, RefinementConfig, TrainingSettings
from gensim_subword.formats.schema import ParametersState
from gensim_subword.kernels.composition import RESIDUAL_TAG, WORD_TAG, WordSubwordIndex
from gensim_subword.kernels.rows import Trainable, allocate_padded, copy_padded, ensure_padded, resize_rows
from gensim_subword.kernels.strings import build_table
from gensim_subword.pieces.composer import MATRICES, Composer
from gensim_subword.pieces.encoder import SubwordEncoder
from gensim_subword.pieces.index import (
    count_words,
    create_empty_index,
    filter_entries,
    get_entry_words,
    index_from_state,
    index_to_state,
    pad_index,
    replace_words,
    take_words,
)
from gensim_subword.pieces.vocabulary import RareWords

CONTEXTS, NODES = "syn1neg", "syn1"
"""gensim's names for the output layers of negative sampling and of hierarchical softmax."""


def gather_rows(values: np.ndarray, indices: np.ndarray, fill_value: Any = 0) -> np.ndarray:
    """Return `values[indices]`, with `fill_value` for the indices that are out of range."""
    result = np.full((len(indices), *values.shape[1:]), fill_value, values.dtype)
    is_in_range = indices < len(values)
    result[is_in_range] = values[indices[is_in_range]]
    return result


def _exclude_word_tokens_from_attention(index: WordSubwordIndex) -> None:
    """Fix a word token's weight at 1 / its word's subword count. Attention would favor it over the subwords."""
    is_token, entry_words = index.tags == WORD_TAG, get_entry_words(index)
    index.tags[is_token] = RESIDUAL_TAG
    index.weights[:] = 1 / np.maximum(np.bincount(entry_words, ~is_token), 1)[entry_words]


@dataclass
class ModelParameters:
    """Per-word arrays are in vocabulary order. `len()` is the number of words."""

    refinement: RefinementConfig | None
    """None with `refine=False`."""
    subwords: SubwordEncoder
    skips_subwords: np.ndarray
    """Mask of the words that are frequent enough to train only their word token."""
    residuals: np.ndarray
    """Offsets that are added to the composed vectors, to reproduce user-assigned ones. Empty until one is assigned."""
    is_frozen: np.ndarray
    """Mask of the words whose residual is their whole vector."""
    outputs: dict[str, np.ndarray] = field(default_factory=dict)
    """The output layers, under the names CONTEXTS and NODES."""
    adagrad_accumulators: dict[str, np.ndarray] = field(default_factory=dict)
    """Sums of squared gradients, by matrix name."""
    rare_word_cache: tuple[Any, ...] = (None, [], None)
    """The subword table, the argument and the result of the last `get_rare_word_rows` call."""
    training_scales: tuple[float, float] = (1.0, 1.0)
    """Factors on the input and the output layers that bring pretrained vectors to a length that suits `alpha`."""

    @classmethod
    def create_untrained(cls, refinement: RefinementConfig | None, subwords: SubwordEncoder) -> Self:
        word_count = count_words(subwords.subword_index)
        residuals = allocate_padded(0, subwords.composer.vector_size)
        return cls(refinement, subwords, np.zeros(word_count, bool), residuals, np.zeros(word_count, bool))

    def __len__(self) -> int:
        return len(self.skips_subwords)

    @property
    def vector_size(self) -> int:
        return self.subwords.composer.vector_size

    @property
    def has_rows(self) -> np.ndarray:
        """Mask of the words with subword rows. A word that the user added has none until it occurs in a corpus."""
        return np.diff(self.subwords.subword_index.offsets) > 0

    # Changing the vocabulary

    def _map_matrices(self, transform: Callable[[str, np.ndarray], np.ndarray]) -> Self:
        """Return a copy with `transform(name, matrix)` for each output layer and AdaGrad accumulator."""
        return replace(
            self,
            outputs={name: transform(name, matrix) for name, matrix in self.outputs.items()},
            adagrad_accumulators={name: transform(name, sums) for name, sums in self.adagrad_accumulators.items()},
        )

    def with_word_count(self, word_count: int) -> Self:
        """Return a copy that is extended to `word_count` words. The new words have no subword rows."""

        def extend_matrix(name: str, matrix: np.ndarray) -> np.ndarray:
            return matrix if name in MATRICES else resize_rows(matrix, max(word_count, len(matrix)))

        return replace(
            self._map_matrices(extend_matrix),
            subwords=replace(self.subwords, subword_index=pad_index(self.subwords.subword_index, word_count)),
            skips_subwords=np.pad(self.skips_subwords, (0, word_count - len(self))),
            residuals=resize_rows(self.residuals, word_count) if len(self.residuals) else self.residuals,
            is_frozen=np.pad(self.is_frozen, (0, word_count - len(self))),
        )

    def with_word_order(self, sources: np.ndarray) -> Self:
        """Return a copy whose word `i` is the current word `sources[i]`, or a new word where that is `len(self)`."""

        def reorder_matrix(name: str, matrix: np.ndarray) -> np.ndarray:
            return ensure_padded(gather_rows(matrix, sources)) if name == CONTEXTS else matrix

        index = take_words(pad_index(self.subwords.subword_index, len(self) + 1), sources)
        return replace(
            self._map_matrices(reorder_matrix),
            subwords=replace(self.subwords, subword_index=index),
            skips_subwords=gather_rows(self.skips_subwords, sources),
            residuals=ensure_padded(gather_rows(self.residuals, sources)) if len(self.residuals) else self.residuals,
            is_frozen=gather_rows(self.is_frozen, sources),
        ).with_word_count(len(sources))

    def with_pieces(
        self,
        words: np.ndarray,
        keys: Sequence[Hashable],
        is_frequent: np.ndarray,
        rare_words: RareWords,
        settings: TrainingSettings,
    ) -> Self:
        """Return a copy with randomly initialized subwords for the ascending `words`, and those `rare_words` share."""
        vocabulary, index, rare_index = self.subwords.vocabulary.add_words(
            keys, is_frequent, rare_words, settings.workers
        )
        composer = self.subwords.composer.resize_randomly(len(vocabulary), settings.seed, settings.workers)
        if (input_scale := self.training_scales[0]) != 1:
            composer.get_matrix("pieces")[len(self.subwords.vocabulary) :] /= input_scale
        skips_subwords = self.skips_subwords.copy()
        skips_subwords[words] = is_frequent
        return replace(
            self,
            subwords=SubwordEncoder(vocabulary, composer, replace_words(self.subwords.subword_index, words, index)),
            skips_subwords=skips_subwords,
            rare_word_cache=(vocabulary.table, rare_words.words, rare_index),
        )

    # Writable matrices

    def get_output_layer(self, name: str, workers: int = 0) -> np.ndarray:
        """Return an output layer. A missing one is allocated as zeros, with capacity for the thread-local rows."""
        if name not in self.outputs:
            self.outputs[name] = allocate_padded(len(self), self.vector_size, workers * min(len(self), MAX_HOT_ROWS))
        return self.outputs[name]

    def get_trainable_matrices(
        self, settings: TrainingSettings, spare_rows: dict[str, int] | None = None
    ) -> dict[str, Trainable]:
        """Return each matrix that `settings` train with its accumulator, both extended by `spare_rows[name]` rows.

        If extending reallocates a matrix, these parameters switch to the new memory.
        """
        matrices: dict[str, Any] = dict(zip(MATRICES, self.subwords.composer.parameters, strict=False))
        for name, is_used in ((CONTEXTS, settings.negative), (NODES, settings.hs)):
            if is_used:
                matrices[name] = self.get_output_layer(name, settings.workers)
        trainables = {}
        for name, matrix in matrices.items():
            row_count = len(matrix)
            extended = resize_rows(matrix, row_count + (spare_rows or {}).get(name, 0))
            accumulator = allocate_padded(0, matrix.shape[1])
            if settings.optimizer == "adagrad":
                accumulator = resize_rows(self.adagrad_accumulators.get(name, accumulator), len(extended))
                self.adagrad_accumulators[name] = accumulator[:row_count]
            if name not in MATRICES:
                self.outputs[name] = extended[:row_count]
            elif extended.ctypes.data != matrix.ctypes.data:
                composer = self.subwords.composer.copy_with(**{name: extended[:row_count]})
                self.subwords = replace(self.subwords, composer=composer)
            trainables[name] = Trainable(np.asarray(extended), np.asarray(accumulator))
        return trainables

    def set_residuals(self, words: np.ndarray, residuals: np.ndarray) -> None:
        self.residuals = resize_rows(self.residuals, len(self))
        self.residuals[words, : self.vector_size] = residuals

    # Composing vectors

    def get_training_rows(self, words: np.ndarray) -> WordSubwordIndex:
        """Return the rows that each word trains: only its word token, which is its last entry, if it skips subwords."""
        index, skips_subwords = take_words(self.subwords.subword_index, words), self.skips_subwords[words]
        if self.refinement and self.subwords.composer.has_attention:
            _exclude_word_tokens_from_attention(index)
        if not skips_subwords.any():
            return index
        is_trained = ~np.repeat(skips_subwords, np.diff(index.offsets))
        token_entries = index.offsets[1:][skips_subwords] - 1
        is_trained[token_entries] = True
        index.weights[token_entries] = 1
        return filter_entries(index, is_trained)

    def get_subword_rows(self, words: np.ndarray) -> WordSubwordIndex:
        """Return each word's rows without its word token, as if it were out-of-vocabulary."""
        index = take_words(self.subwords.subword_index, words)
        index = filter_entries(index, ~self.subwords.vocabulary.get_word_mask(index.rows))
        if self.subwords.composer.has_attention:
            index.weights[:] = 1  # Correct for a single subword. Attention overwrites the other weights.
        return index

    def get_rare_word_rows(self, words: Sequence[Any], workers: int) -> WordSubwordIndex:
        """Return the subword rows of out-of-vocabulary tokens. The last result is cached."""
        vocabulary = self.subwords.vocabulary
        table, cached_words, index = self.rare_word_cache
        if table is not vocabulary.table or cached_words != words:
            index = vocabulary.build_index(words, workers) if words else create_empty_index(0)
            self.rare_word_cache = (vocabulary.table, words, index)
        return index

    def compose_vectors(self, words: np.ndarray, subword_weight: float = 0.0, workers: int = 1) -> np.ndarray:
        """Return the input vectors of `words`, plus `subword_weight` times the subwords of those that skip them."""
        composer = self.subwords.composer
        vectors = np.empty((len(words), self.vector_size), np.float32)

        def compose_batch(batch: slice) -> None:
            composed = composer.compose(self.get_training_rows(words[batch]))
            if subword_weight:
                skips_subwords = self.skips_subwords[words[batch]]
                index = self.get_subword_rows(words[batch][skips_subwords])
                # Attention weights sum to 1 for any number of subwords, so `subword_weight` applies per subword.
                scales = np.diff(index.offsets)[:, np.newaxis] if composer.has_attention else 1
                composed[skips_subwords] += subword_weight * scales * composer.compose(index)
            vectors[batch] = self.add_residuals(words[batch], composed)

        map_batches(compose_batch, len(words), WORDS_PER_BATCH, workers)
        return vectors

    def add_residuals(self, words: np.ndarray, composed: np.ndarray) -> np.ndarray:
        if not len(self.residuals):
            return composed
        return composed * ~self.is_frozen[words, np.newaxis] + self.residuals[words, : self.vector_size]

    def has_residuals(self, words: np.ndarray) -> np.ndarray:
        return self.residuals[words].any(axis=1) if len(self.residuals) else np.zeros(len(words), bool)

    # Copying and saving

    def copy(self) -> Self:
        """Copy every array that the training kernel writes to, and share the others."""
        index = self.subwords.subword_index
        index = index._replace(weights=index.weights.copy())
        subwords = SubwordEncoder(self.subwords.vocabulary, self.subwords.composer.copy(), index)
        return replace(self._map_matrices(lambda _, matrix: copy_padded(matrix, len(matrix))), subwords=subwords)

    def to_state(self, exported: SubwordEncoder | None) -> ParametersState:
        """Return the saved format. The subwords are omitted if `exported`, the encoder of `wv`, shares them."""
        inputs = None
        if exported is None or exported.composer is not self.subwords.composer:
            names = self.subwords.vocabulary.names
            inputs = {
                "piece_names": {"text": names.text, "offsets": names.offsets, "kinds": names.kinds},
                "matrices": self.subwords.composer.to_state(),
                "word_rows": index_to_state(self.subwords.subword_index),
            }
        assigned = np.flatnonzero(self.has_residuals(np.arange(len(self))) | self.is_frozen)
        return {
            "recipe": self.refinement.to_state() if self.refinement else None,
            "inputs": inputs,
            "trains_alone": self.skips_subwords,
            "anchors": {"words": assigned, "vectors": self.residuals[assigned, : self.vector_size]},
            "is_frozen": self.is_frozen,
            "outputs": dict(self.outputs),
            "squares": dict(self.adagrad_accumulators),
            "training_scales": list(self.training_scales),
        }

    @classmethod
    def from_state(cls, state: ParametersState, exported: SubwordEncoder) -> Self:
        subwords, vector_size = exported, exported.composer.vector_size
        if inputs := state["inputs"]:
            names = inputs["piece_names"]
            table = build_table(names["text"], names["offsets"], names["kinds"])
            vocabulary = exported.vocabulary.copy_with(table=table)
            composer = Composer.from_state(inputs["matrices"], vector_size, vocabulary.options)
            subwords = SubwordEncoder(vocabulary, composer, index_from_state(inputs["word_rows"]))
        input_scale, output_scale = state.get("training_scales", cls.training_scales)
        parameters = cls(
            refinement=RefinementConfig.from_state(state["recipe"]) if state["recipe"] else None,
            subwords=subwords,
            skips_subwords=state["trains_alone"],
            training_scales=(input_scale, output_scale),
            residuals=allocate_padded(0, vector_size),
            is_frozen=state["is_frozen"],
            outputs={name: ensure_padded(matrix) for name, matrix in state["outputs"].items()},
            adagrad_accumulators={name: ensure_padded(matrix) for name, matrix in state["squares"].items()},
        )
        if len(state["anchors"]["words"]):
            parameters.set_residuals(state["anchors"]["words"], state["anchors"]["vectors"])
        return parameters

    def estimate_memory(self, word_count: int, settings: TrainingSettings, refine: bool) -> dict[str, int]:
        """Return the bytes needed beyond gensim's estimate. For another vocabulary, assume three subwords per word."""
        subword_count = len(self.subwords.vocabulary) if word_count == len(self) else 3 * word_count
        row_bytes = self.subwords.composer.parameters.pieces.shape[1] * np.dtype(np.float32).itemsize
        report = {
            "subword_vectors": (subword_count + (word_count if refine else 0)) * row_bytes,
            "inventory": 80 * subword_count + 100 * word_count,
            "weights": subword_count * row_bytes,
        }
        if settings.optimizer == "adagrad":
            output_layer_count = bool(settings.hs) + bool(settings.negative)
            report["adagrad"] = (subword_count + word_count * output_layer_count) * row_bytes
        return report
