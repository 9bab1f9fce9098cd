"""The `Segmenter` interface, and `Segmentation`, the array form in which kernels read the pieces of many words."""

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gensim_subword._util.strings import from_utf8, get_string_lengths, join_strings, to_utf8
from gensim_subword._util.unicode import MAX_WORD_LENGTH
from gensim_subword.kernels.composition import WORD_TAG
from gensim_subword.kernels.spans import KIND, TAG_SHIFT, build_spans

TAGS = (None, "PREFIX", "ROOT", "SUFFIX", "OTHER", "WORD", "RELATIVE", "WORD")
"""A tag's code is its index here. WORD marks a word token or residual row, and RELATIVE a spelling neighbor."""
PIECE_TAGS = TAGS[:WORD_TAG]


class Piece(NamedTuple):
    """A subword. Its optional `tag` is "PREFIX", "ROOT", "SUFFIX" or "OTHER"."""

    text: str
    tag: str | None = None


class Segmentation(NamedTuple):
    """The pieces of a batch of words, as flat arrays.

    Word `i` is `text[bounds[i, 0]:bounds[i + 1, 0]]` and its pieces are `spans[bounds[i, 1]:bounds[i + 1, 1]]`.
    """

    text: np.ndarray
    bounds: np.ndarray
    spans: np.ndarray

    @classmethod
    def from_lengths(
        cls,
        words: Sequence[str],
        piece_counts: ArrayLike,
        piece_lengths: ArrayLike,
        tag_codes: ArrayLike | None = None,
        piece_text: str = "",
        ngram_sizes: tuple[int, int] = (0, 0),
    ) -> Self:
        """Split word `i` into `piece_counts[i]` pieces, taking their lengths in characters from `piece_lengths`.

        `piece_text` is the concatenation of the pieces, which is needed only if that differs from the words.
        `ngram_sizes` is an inclusive range of n-gram lengths to add.
        """
        text = to_utf8(join_strings(words) + piece_text)
        bounds, spans = build_spans(
            text,
            get_string_lengths(words),
            np.asarray(piece_counts, np.int64),
            np.asarray(piece_lengths, np.int64),
            bool(piece_text),
            ngram_sizes,
        )
        if tag_codes is not None:
            spans[:, KIND] |= np.asarray(tag_codes, np.int32) << TAG_SHIFT
        return cls(text, bounds, spans)

    @classmethod
    def from_words(cls, words: Sequence[str], ngram_sizes: tuple[int, int] = (0, 0)) -> Self:
        """Encode `words` with no pieces other than their n-grams."""
        return cls.from_lengths(words, np.zeros(len(words), np.int64), [], ngram_sizes=ngram_sizes)

    @classmethod
    def from_pieces(cls, words: Sequence[str], pieces_by_word: Sequence[Sequence[Piece]]) -> Self:
        pieces_by_word = [[piece for piece in pieces if piece.text] for pieces in pieces_by_word]
        pieces = [piece for pieces in pieces_by_word for piece in pieces]
        for tag in {piece.tag for piece in pieces}.difference(PIECE_TAGS):
            raise ValueError(f"a piece's tag must be one of {PIECE_TAGS}, got {tag!r}")
        return cls.from_lengths(
            words,
            list(map(len, pieces_by_word)),
            [len(piece.text) for piece in pieces],
            [TAGS.index(piece.tag) for piece in pieces],
            "".join(piece.text for piece in pieces),
        )

    def get_pieces(self, word: int) -> list[Piece]:
        spans = self.spans[self.bounds[word, 1] : self.bounds[word + 1, 1]].tolist()
        return [Piece(from_utf8(self.text[start:end]), TAGS[kind >> TAG_SHIFT]) for start, end, kind in spans]


class Segmenter:
    """Splits words into pieces (subwords). A subclass defines `segment`, and `fit` if it learns from the vocabulary."""

    gives_tags: bool = False
    """Whether pieces carry tags, which `morph_tags` needs and which then serve as positions."""

    min_piece_words: int = 1
    """A piece gets a vector only if this many different words contain it."""

    weight_exponent: float = 0.0
    """With `composition="add"`, each of a word's n pieces has the weight n ** -weight_exponent."""

    _fitted: bool = False

    def __init_subclass__(cls) -> None:
        """Wrap a subclass's `fit`, so that it sets `is_fitted` and returns self even if it does not call super()."""
        if fit := vars(cls).get("fit"):

            @functools.wraps(fit)
            def fit_and_mark_fitted(self: Segmenter, *arguments: Any, **keywords: Any) -> Segmenter:
                fit(self, *arguments, **keywords)
                self._fitted = True
                return self

            cls.fit = fit_and_mark_fitted  # type: ignore[method-assign,assignment]

    @property
    def is_fitted(self) -> bool:
        return self._fitted

    def fit(self, word_counts: Mapping[str, int]) -> Self:
        """Learn from a vocabulary, and return this segmenter.

        Parameters
        ----------
        word_counts
            How often each word occurs.
        """
        self._fitted = True
        return self

    def restrict_to_words(self, word_counts: Mapping[str, int]) -> "Segmenter":
        """Return a segmenter that contains no text of any other word. This one is not modified.

        `SubwordKeyedVectors.restricted` calls this. The default fits a copy again, if the subclass defines `fit`.

        Parameters
        ----------
        word_counts
            The words that remain, with their counts.
        """
        return self if type(self).fit is Segmenter.fit else copy.deepcopy(self).fit(word_counts)

    def segment(self, word: str) -> list[Piece]:
        """Return the pieces of `word`, without word-boundary markers."""
        raise NotImplementedError(f"{type(self).__name__} must define segment(word)")

    def segment_many(self, words: Sequence[str]) -> Segmentation:
        return Segmentation.from_pieces(words, [self.segment(word) for word in words])


class BuiltinSegmenter(Segmenter):
    """A segmenter that works in batches and is saved as plain data.

    `fit` must rebind attributes rather than mutate them, because models hold shallow copies.
    """

    name: ClassVar[str]
    _saved_arguments: ClassVar[tuple[str, ...]] = ()
    """The keys under which the constructor's arguments are saved, in order. They are part of the file format."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "segment" in vars(cls) and "segment_many" not in vars(cls):
            raise TypeError(
                f"models would bypass {cls.__name__}.segment, as built-in segmenters work in batches: "
                "subclass Segmenter instead, and call the built-in one from it"
            )

    def segment(self, word: str) -> list[Piece]:
        if len(word) > MAX_WORD_LENGTH:
            return [Piece(word)]
        return self.segment_many([word]).get_pieces(0)

    def segment_many(self, words: Sequence[str]) -> Segmentation:
        raise NotImplementedError

    def to_state(self) -> dict[str, Any]:
        """Return the saved form: dicts and lists of strings, numbers, None, bytes and numeric arrays."""
        return {key: getattr(self, key) for key in self._saved_arguments}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Invert `to_state`. Raise `ValueError` for a state that could make a kernel read out of bounds."""
        return cls(*(state[key] for key in cls._saved_arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.to_state(),)

    def __copy__(self) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    def _require_fitted(self) -> None:
        if not self.is_fitted:
            raise RuntimeError(f"this {type(self).__name__} is not fitted: call fit(word_counts) first")
