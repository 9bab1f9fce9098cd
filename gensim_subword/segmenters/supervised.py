"""Supervised morphological segmentation: a lookup in a list of analyzed words, and a CRF for all other words."""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gensim_subword._util.strings import encode_code_points
from gensim_subword._util.unicode import MAX_WORD_LENGTH
from gensim_subword.config import require_integer
from gensim_subword.kernels.crf.features import FEATURE_VERSION, FeatureResources
from gensim_subword.kernels.crf.semi_markov import MAX_MORPH_LENGTH
from gensim_subword.kernels.crf.tagger import NOT_LISTED, CRFWeights, Paths, tag_morphs
from gensim_subword.segmenters.base import PIECE_TAGS, BuiltinSegmenter, Piece, Segmentation
from gensim_subword.segmenters.crf import Path, index_weights, train_crf
from gensim_subword.segmenters.gold_file import Analyses, read_gold_file
from gensim_subword.segmenters.strings import (
    MAX_TRAINING_WORD_LENGTH,
    counts_from_state,
    counts_to_state,
    require_strings,
    select_training_words,
)
from gensim_subword.segmenters.word_statistics import build_feature_resources

# The CRF's label of a tag is its code in TAGS minus one, which gives NO_LABEL the code of None.
_LABEL_TAGS = PIECE_TAGS[1:]
_PREFIX, _ROOT, _SUFFIX = map(_LABEL_TAGS.index, ("PREFIX", "ROOT", "SUFFIX"))

# Bounds the memory of the vocabulary's statistics, about 400 bytes a word.
_MAX_STATISTICS_WORDS = 250_000


class SupervisedSegmenter(BuiltinSegmenter):
    """Listed words keep their first analysis, and a semi-Markov CRF trained on the list splits and tags all others.

    It segments without `fit`, but much better after it: the CRF then also uses statistics of the vocabulary.

    Parameters
    ----------
    analyses : mapping
        Each word's correct analyses, as lists of `Piece`. Either all pieces have a tag or none has; in that case
        the segmenter gives no tags. If no word has a capital, case is ignored when segmenting.
    affixes : iterable of str
        Known prefixes and suffixes, which become a feature. Hyphens at their ends (`un-`, `-ly`) are dropped.
    max_training_words : int
        A longer list is subsampled evenly to this many words for training. All stay listed.

    Examples
    --------
    >>> segmenter = SupervisedSegmenter.from_file("gold.tsv")  # doctest: +SKIP
    >>> model = SubwordWord2Vec(sentences, segmenter=segmenter, morph_tags=True)  # doctest: +SKIP
    """

    name = "supervised"

    def __init__(
        self,
        analyses: Mapping[str, Sequence[Sequence[Piece]]],
        affixes: Iterable[str] = (),
        max_training_words: int = 5000,
    ) -> None:
        self.analyses = _validate_analyses(analyses)
        self.max_training_words = require_integer("max_training_words", max_training_words, 1)
        first_paths = [_encode_path(alternatives[0]) for alternatives in self.analyses.values()]
        self.gives_tags = next(iter(self.analyses.values()))[0][0].tag is not None
        self._ignores_case = all(word == _lowercase_word(word) for word in self.analyses)
        if isinstance(affixes, str | os.PathLike):
            raise TypeError("affixes must be a list of strings, such as Path(name).read_text().split()")
        self.affixes = sorted(set(self._normalize_case([affix.strip("-") for affix in affixes])) - {""})
        self._listed_row = {word: row for row, word in enumerate(self.analyses)}
        morph_lengths, labels = np.array(list(itertools.chain(*first_paths)), np.int64).T.copy()
        self._listed = Paths(np.cumsum([0, *map(len, first_paths)], dtype=np.int64), morph_lengths, labels)
        self._word_counts: Mapping[str, float] = {}

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        encoding: str = "utf-8-sig",
        affixes: Iterable[str] = (),
        max_training_words: int = 5000,
    ) -> Self:
        """Read the analyses from a file, with lines such as `dishonestly<TAB>dis:PREFIX honest:ROOT ly:SUFFIX`.

        `read_gold_file` describes the other formats.

        Parameters
        ----------
        path, encoding
            The file and its encoding.
        affixes
            Known prefixes and suffixes, which serve as a feature.
        max_training_words
            A longer list is subsampled evenly for training. All its words stay listed.
        """
        return cls(read_gold_file(path, encoding), affixes, max_training_words)

    def fit(self, word_counts: Mapping[str, int]) -> Self:
        counts: Counter[str] = Counter()
        for spelling, count in zip(self._normalize_case(list(word_counts)), word_counts.values(), strict=True):
            counts[spelling] += count
        self._word_counts = dict(itertools.islice(select_training_words(counts).items(), _MAX_STATISTICS_WORDS))
        self._crf = self._train_crf()
        return self

    def restrict_to_words(self, word_counts: Mapping[str, int]) -> Self:
        """Delete all other words from the analyses and the vocabulary statistics. The CRF's weights are preserved."""
        words = set(self._normalize_case(list(word_counts)))
        # The constructor needs one analysis, from which it detects the use of case and of tags.
        letter = "a" if self._ignores_case else "A"
        analyses = {letter: [[Piece(letter, "ROOT" if self.gives_tags else None)]]}
        analyses |= {word: alternatives for word, alternatives in self.analyses.items() if word in words}
        restricted = type(self)(analyses, self.affixes, self.max_training_words)
        counts = {word: count for word, count in self._word_counts.items() if word in words}
        crf = build_feature_resources(counts, self.affixes), self._crf[1]
        vars(restricted).update(_word_counts=counts, _crf=crf, _fitted=True)
        return restricted

    @functools.cached_property
    def _crf(self) -> tuple[FeatureResources, CRFWeights]:
        """The CRF, trained on first use so that a `fit` that follows the constructor does not train twice."""
        return self._train_crf()

    def _train_crf(self) -> tuple[FeatureResources, CRFWeights]:
        words = [word for word, alternatives in self.analyses.items() if _is_trainable(word, alternatives)]
        size = min(len(words), self.max_training_words)
        words = [words[index * len(words) // size] for index in range(size)]
        resources = build_feature_resources(self._word_counts, self.affixes)
        return resources, train_crf({word: list(map(_encode_path, self.analyses[word])) for word in words}, resources)

    def _normalize_case(self, words: Sequence[str]) -> Sequence[str]:
        return list(map(_lowercase_word, words)) if self._ignores_case else words

    def segment_many(self, words: Sequence[str]) -> Segmentation:
        spellings = self._normalize_case(words)
        characters, lengths = encode_code_points(spellings)
        rows = np.array([self._listed_row.get(word, NOT_LISTED) for word in spellings], np.int64)
        resources, weights = self._crf
        counts, sizes, labels = tag_morphs(characters, lengths, rows, self._listed, resources, weights, MAX_WORD_LENGTH)
        return Segmentation.from_lengths(words, counts, sizes, labels + 1 if self.gives_tags else None)

    def to_state(self) -> dict[str, Any]:
        analyses = [analysis for alternatives in self.analyses.values() for analysis in alternatives]
        state = {
            "morphs": [[piece.text for piece in analysis] for analysis in analyses],
            "tags": [[piece.tag for piece in analysis] for analysis in analyses],
            "affixes": self.affixes,
            "max_training_words": self.max_training_words,
            "fitted": self.is_fitted,
            "vocabulary": counts_to_state(self._word_counts),
        }
        if "_crf" in vars(self):
            weights = self._crf[1]
            state["crf"] = {
                "feature_version": FEATURE_VERSION,
                "keys": weights.features.keys[1:],
                "weights": weights.label_weights[1:],
                "transitions": weights.transitions,
            }
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        analyses: Analyses = {}
        for morphs, tags in zip(state["morphs"], state["tags"], strict=True):
            pieces = [Piece(*piece) for piece in zip(require_strings("morphs", morphs), tags, strict=True)]
            analyses.setdefault("".join(morphs), []).append(pieces)
        segmenter = cls(analyses, require_strings("affixes", state["affixes"]), state["max_training_words"])
        segmenter._fitted = bool(state["fitted"])
        segmenter._word_counts = counts_from_state("vocabulary", state["vocabulary"])
        if crf := state.get("crf"):
            if crf["feature_version"] != FEATURE_VERSION:
                raise ValueError(
                    f"this segmenter was saved with version {crf['feature_version']} of the CRF's features, and "
                    f"this gensim_subword has version {FEATURE_VERSION}: load it with the release that saved it"
                )
            weights = index_weights(crf["keys"], crf["weights"], crf["transitions"])
            segmenter._crf = build_feature_resources(segmenter._word_counts, segmenter.affixes), weights
        return segmenter


def _lowercase_word(word: str) -> str:
    """Lowercase `word` and preserve its length. `str.lower` turns İ, and only İ, into two characters."""
    return word.replace("İ", "i").lower()


def _encode_path(analysis: Sequence[Piece]) -> Path:
    lengths = [len(piece.text) for piece in analysis]
    if analysis[0].tag is not None:
        return [(length, _LABEL_TAGS.index(piece.tag)) for length, piece in zip(lengths, analysis, strict=True)]
    # Without tags, treat the longest morph as the root. These internal labels let the CRF model affixes.
    root = lengths.index(max(lengths))
    labels = [_PREFIX] * root + [_ROOT] + [_SUFFIX] * (len(lengths) - root - 1)
    return list(zip(lengths, labels, strict=True))


def _is_trainable(word: str, alternatives: Sequence[Sequence[Piece]]) -> bool:
    longest_morph = max(len(piece.text) for analysis in alternatives for piece in analysis)
    return len(word) <= MAX_TRAINING_WORD_LENGTH and longest_morph <= MAX_MORPH_LENGTH


def _validate_analyses(analyses: Mapping[str, Sequence[Sequence[Piece]]]) -> Analyses:
    if not isinstance(analyses, Mapping):
        raise TypeError(
            "analyses must map words to their analyses; for a file, use SupervisedSegmenter.from_file(path)"
        )
    validated: Analyses = {}
    for word, alternatives in analyses.items():
        if not alternatives or not all(isinstance(piece, Piece) for analysis in alternatives for piece in analysis):
            raise ValueError(
                f"{word!r} needs a list of analyses, each a list of Piece, like [[Piece('a'), Piece('b')]]"
            )
        for analysis in alternatives:
            texts = [piece.text for piece in analysis]
            if not word or not all(texts) or "".join(texts) != word:
                raise ValueError(f"the morphs {texts} must not be empty, and must join to the word {word!r}")
        validated[word] = list(map(list, dict.fromkeys(map(tuple, alternatives))))
    tags = {piece.tag for alternatives in validated.values() for analysis in alternatives for piece in analysis}
    if tags != {None} and not tags <= set(_LABEL_TAGS):
        raise ValueError(
            f"every morph needs one of the tags {_LABEL_TAGS}, or none a tag; got {sorted(map(str, tags))}"
        )
    if not any(itertools.starmap(_is_trainable, validated.items())):
        raise ValueError(
            f"there is no word to learn from: one needs at most {MAX_TRAINING_WORD_LENGTH} characters, "
            f"and at most {MAX_MORPH_LENGTH} in a morph"
        )
    return validated
