"""Morfessor Baseline: the morfessor package learns the lexicon, and a kernel splits words with it."""

import contextlib
import copy
import math
import os
import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import morfessor
import numpy as np

from gensim_subword._util.strings import encode_code_points
from gensim_subword._util.unicode import MAX_WORD_LENGTH
from gensim_subword.config import require_integer, require_number
from gensim_subword.kernels.unigram import find_best_splits
from gensim_subword.segmenters.base import BuiltinSegmenter, Segmentation
from gensim_subword.segmenters.strings import (
    build_word_trie,
    counts_from_state,
    counts_to_state,
    find_substrings,
    select_training_words,
)

_EPOCHS_AT_MAX_TYPES = 3
_PACKAGE_LOCK = threading.Lock()


@contextlib.contextmanager
def _seed_and_silence_package(seed: int) -> Iterator[None]:
    """Give morfessor a private generator and no progress bar. The global generator is shared with other threads."""
    with _PACKAGE_LOCK:
        originals = morfessor.baseline.random, morfessor.utils.show_progress_bar
        morfessor.baseline.random, morfessor.utils.show_progress_bar = random.Random(seed), False
        try:
            yield
        finally:
            morfessor.baseline.random, morfessor.utils.show_progress_bar = originals


class MorfessorSegmenter(BuiltinSegmenter):
    """Unsupervised morphs, from Morfessor Baseline (Creutz and Lagus 2002).

    Parameters
    ----------
    max_types : int or None
        The number of most frequent words to train on, in three epochs (more if there are fewer words).
        None trains on all words until convergence, which takes minutes on a large vocabulary.
    corpus_weight : float
        Morfessor's weight of the corpus against the lexicon. A larger one gives longer morphs.
    seed : int
        The same seed and vocabulary give the same lexicon.
    """

    name = "morfessor"
    _saved_arguments = ("max_types", "corpus_weight", "seed")

    def __init__(self, max_types: int | None = 40_000, corpus_weight: float = 1.0, seed: int = 1) -> None:
        self.max_types = None if max_types is None else require_integer("max_types", max_types, 1)
        self.corpus_weight = require_number("corpus_weight", corpus_weight, 1e-6)
        self.seed = require_integer("seed", seed, 0)

    @classmethod
    def from_model(cls, model: morfessor.BaselineModel) -> Self:
        """Create a fitted segmenter that splits as `model.viterbi_segment(word, addcount=0)` does.

        Parameters
        ----------
        model
            A trained model, without `nosplit_re`.
        """
        if not isinstance(model, morfessor.BaselineModel):
            raise TypeError(f"model must be a morfessor.BaselineModel, got {type(model).__name__}")
        if model.nosplit_re:
            raise ValueError(
                "a Morfessor model with nosplit_re cannot be converted: "
                "pass segmenter=lambda word: model.viterbi_segment(word)[0] instead"
            )
        morph_counts = {morph: count for morph, count in model.get_constructions() if morph and count > 0}
        if not morph_counts:
            raise ValueError("the Morfessor model has no morphs: train it first")
        if not all(isinstance(morph, str) for morph in morph_counts):
            raise ValueError("the Morfessor model must be trained on strings, not on tuples of atoms")
        # The number of training words has no public accessor in a model that was reduced for segmenting.
        return cls()._set_lexicon(morph_counts, model._corpus_coding.boundaries)  # noqa: SLF001

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> Self:
        """Read what `morfessor-train` saved: a segmentation (`-S`), or a binary model (`-s`, `--save-reduced`).

        A binary model is a pickle, which can run code: read only files that you trust.

        Parameters
        ----------
        path, encoding
            The file, and the encoding of a segmentation.
        """
        try:
            return cls.from_model(morfessor.MorfessorIO(encoding).read_any_model(os.fspath(path)))
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(
                f"cannot use {path} as a binary Morfessor model, or as {encoding} lines like '3 un + kind': {error}"
            ) from error

    def fit(self, word_counts: Mapping[str, int]) -> Self:
        vocabulary = list(select_training_words(word_counts))
        words = vocabulary[: self.max_types]
        if not words:
            return self._set_lexicon({}, 0)
        # A sample supports fewer long morphs than the whole vocabulary would. A higher weight compensates.
        corpus_weight = self.corpus_weight * (len(vocabulary) / len(words)) ** (1 / 3)
        max_epochs = None if self.max_types is None else _EPOCHS_AT_MAX_TYPES * self.max_types // len(words)
        model = morfessor.BaselineModel(corpusweight=corpus_weight, use_skips=self.max_types is not None)
        with _seed_and_silence_package(self.seed):
            # With token counts, or from unsplit words, the search leaves nearly every word whole.
            model.load_data([(1, word) for word in words], init_rand_split=0.5)
            model.train_batch(max_epochs=max_epochs)
        return self._set_lexicon(dict(model.get_constructions()), len(words))

    def restrict_to_words(self, word_counts: Mapping[str, int]) -> Self:
        """Delete the morphs that occur in none of the words. The total count, and so each other cost, is preserved."""
        kept_morphs = find_substrings(self.morph_counts, word_counts)
        counts = {morph: count for morph, count in self.morph_counts.items() if morph in kept_morphs}
        removed_count = sum(count for morph, count in self.morph_counts.items() if morph not in kept_morphs)
        return copy.copy(self)._set_lexicon(counts, self._training_words + removed_count)  # noqa: SLF001

    def _set_lexicon(self, morph_counts: dict[str, float], training_words: float) -> Self:
        self.morph_counts, self._training_words = morph_counts, training_words
        counts = np.fromiter(morph_counts.values(), np.float64)
        # Morfessor counts the end of each training word as one more token.
        log_tokens = math.log(max(counts.sum() + training_words, 1))
        trie, morph_nodes = build_word_trie(list(morph_counts))
        costs = np.full(len(trie.keys), np.inf)
        costs[morph_nodes] = log_tokens - np.log(counts)
        self._lexicon = trie, costs, log_tokens
        self._fitted = True
        return self

    def segment_many(self, words: Sequence[str]) -> Segmentation:
        self._require_fitted()
        characters, lengths = encode_code_points(words)
        return Segmentation.from_lengths(words, *find_best_splits(characters, lengths, *self._lexicon, MAX_WORD_LENGTH))

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        if self.is_fitted:
            state |= {"morphs": counts_to_state(self.morph_counts), "training_words": self._training_words}
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        segmenter = super().from_state(state)
        if "morphs" in state:
            training_words = require_number("training_words", state["training_words"], 0)
            segmenter._set_lexicon(counts_from_state("morphs", state["morphs"]), training_words)  # noqa: SLF001
        return segmenter
