"""`SubwordVocabulary` maps any word, in the vocabulary or not, to its rows of the subword matrix.

A row's name is a UTF-8 text plus a kind, which holds the word-boundary flags and the tag. There are three types of row:

- A subword, named by its text.
- A word token, named by the whole word with both boundary flags.
- An unnamed row: a fastText hash bucket, or a row that belongs to a single key.

Names are saved with the vectors, so `add_words` never names a subword of fewer than `min_count` corpus tokens.
"""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np

from gensim_subword._util.arrays import compute_offsets
from gensim_subword._util.strings import are_all_strings, from_utf8, get_string_lengths, pack_tokens, take_tokens
from gensim_subword._util.threads import WORDS_PER_BATCH, map_in_threads
from gensim_subword._util.unicode import MAX_WORD_LENGTH, normalize_nfc, normalize_nfc_batch
from gensim_subword.config import MIN_RARE_SUBWORD_WORDS, MIN_WORDS_TO_PRUNE, SubwordOptions
from gensim_subword.kernels import strings
from gensim_subword.kernels.composition import OTHER_TAG, WORD_TAG, WordSubwordIndex
from gensim_subword.kernels.pieces import POSITION_COUNT, PieceRules, resolve_words
from gensim_subword.kernels.spans import WHOLE_WORD
from gensim_subword.kernels.strings import MISSING, UNNAMED
from gensim_subword.pieces.counting import SubwordCounts, count_subwords
from gensim_subword.pieces.identifiers import NO_IDENTIFIERS, IdentifierClassifier, WholeWords
from gensim_subword.pieces.index import (
    append_entry,
    append_word_tokens,
    concatenate_indexes,
    create_empty_index,
    replace_words,
    take_words,
)
from gensim_subword.pieces.names import SubwordNames, create_unnamed
from gensim_subword.preprocessor import Preprocessor, preprocessor_from_state, preprocessor_to_state, restrict_phrases
from gensim_subword.segmenters import Segmenter, segmenter_from_state, segmenter_to_state
from gensim_subword.segmenters.base import BuiltinSegmenter, Segmentation
from gensim_subword.segmenters.hashed import LINE_END, HashedSegmenter
from gensim_subword.segmenters.whole import NoSegmenter


class RareWords(NamedTuple):
    """The tokens below `min_count` that train their subwords, and how often each occurs in the corpus."""

    words: Sequence[str]
    counts: np.ndarray
    min_count: int


NO_RARE_WORDS = RareWords([], np.zeros(0, np.int64), 0)


def _split_into_batches(words: Sequence[Hashable]) -> list[Sequence[Hashable]]:
    return [words[start : start + WORDS_PER_BATCH] for start in range(0, len(words), WORDS_PER_BATCH)]


class SubwordVocabulary:
    """A segmenter and a hash table of row names. The index of a name in `table` is its row.

    It is immutable apart from its caches, so threads may share it: the `add_*` methods return a new vocabulary.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        options: SubwordOptions,
        whole_words: Iterable[str] | WholeWords = (),
        preprocessor: Preprocessor | None = None,
        ids: IdentifierClassifier = NO_IDENTIFIERS,
    ) -> None:
        if options.morph_tags and not segmenter.gives_tags:
            raise ValueError(
                "morph_tags=True needs a segmenter that gives tags: use SupervisedSegmenter.from_file(path) with a "
                "tagged file, or morph_tags=False"
            )
        self.segmenter = segmenter
        self.options = options
        self.whole_words = WholeWords.create(whole_words, preprocessor)
        self.preprocessor = preprocessor
        self.ids = ids
        exponent = float(segmenter.weight_exponent) if options.composition == "add" else 1.0
        hashing: tuple[int, ...] = ()
        if isinstance(segmenter, HashedSegmenter):
            if options != SubwordOptions():
                raise ValueError(f"fastText's n-grams are only averaged: pass a segmenter to use {options}")
            hashing = (segmenter.buckets, *segmenter.ngram_range)
        self.rules = PieceRules(
            bool(options.word_token), bool(options.morph_tags), segmenter.gives_tags, exponent, *hashing
        )
        self.is_hashed = bool(hashing)
        """Whether rows are fastText's buckets. As in fastText, case and Unicode form then distinguish words."""
        self.table = strings.create_empty_table()
        self.ngram_hash_cache: np.ndarray | None = None
        """Filled by `compute_hashed_coverage`."""
        self._only_words_cache: tuple[Any, bool] = (None, False)
        self._segmentation_cache: tuple[Any, ...] = (None, None, None)

    def __len__(self) -> int:
        return int(self.table.size[0])

    def copy_with(self, **attributes: Any) -> "SubwordVocabulary":
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def copy_empty(self, segmenter: Segmenter) -> "SubwordVocabulary":
        """Return a vocabulary with the same settings, `segmenter` and no rows."""
        return SubwordVocabulary(segmenter, self.options, self.whole_words, self.preprocessor, self.ids)

    def restrict_rules(self, keys: Sequence[Hashable], counts: np.ndarray) -> "SubwordVocabulary":
        """Return a copy whose segmenter, `whole_words`, `ids` and phrases contain only parts of `keys`."""
        segmenter = self.segmenter
        if segmenter.is_fitted:
            segmenter = segmenter.restrict_to_words(self.count_spellings(keys, counts))
        whole_words = self.whole_words.restrict_entries(keys)
        ids, preprocessor = self.ids.restrict_text(keys), restrict_phrases(self.preprocessor, keys)
        return self.copy_with(segmenter=segmenter, whole_words=whole_words, ids=ids, preprocessor=preprocessor)

    @property
    def ignores_spelling(self) -> bool:
        """True for `segmenter=None`, and for a custom segmenter that has split no word."""
        if isinstance(self.segmenter, BuiltinSegmenter):
            return isinstance(self.segmenter, NoSegmenter)
        if self._only_words_cache[0] is not self.table:
            self._only_words_cache = self.table, bool(self.get_word_mask(np.arange(len(self))).all())
        return self._only_words_cache[1]

    @property
    def position_count(self) -> int:
        """The number of position vectors that training needs."""
        if self.options.position is None:
            return 0
        return WORD_TAG if self.rules.tags_as_positions else POSITION_COUNT

    @property
    def names(self) -> SubwordNames:
        return SubwordNames(*strings.get_table_entries(self.table))

    def limit_workers(self, workers: int | None) -> int | None:
        """Return the number of threads that may segment. A custom segmenter need not be thread-safe."""
        return workers if isinstance(self.segmenter, BuiltinSegmenter) else 1

    def get_word_mask(self, rows: np.ndarray) -> np.ndarray:
        """Return which `rows` represent a whole word: word tokens, and unnamed rows other than buckets."""
        return (self.table.kinds[rows] & WHOLE_WORD == WHOLE_WORD) & (rows >= self.rules.buckets)

    def get_text(self, row: int) -> str | None:
        """Return the text of `row`, or None if it is unnamed."""
        if self.table.kinds[row] == UNNAMED:
            return None
        return from_utf8(self.table.text[self.table.offsets[row] : self.table.offsets[row + 1]])

    # From words to rows

    @property
    def has_unsegmented_tokens(self) -> bool:
        return bool(self.whole_words) or self.ids is not NO_IDENTIFIERS or type(self.segmenter) is NoSegmenter

    def is_unsegmented(self, word: str) -> bool:
        """Return whether `word` is too long, an entry of `whole_words`, or an identifier."""
        if len(word) > MAX_WORD_LENGTH or word in self.whole_words:
            return True
        return self.ids is not NO_IDENTIFIERS and self.ids.is_identifier(word)

    def get_spellings(self, words: Sequence[Hashable]) -> Sequence[str]:
        """Return the segmenter's input for each word: its NFC form, or "" if it must not be segmented."""
        spellings: Sequence[Any] = words if self.is_hashed else normalize_nfc_batch(words)
        has_exceptions = self.is_hashed or self.has_unsegmented_tokens
        if (
            has_exceptions
            or not are_all_strings(spellings)
            or get_string_lengths(spellings).max(initial=0) > MAX_WORD_LENGTH
        ):
            return list(map(self._filter_spelling, spellings))
        return spellings

    def _filter_spelling(self, word: Hashable) -> str:
        if type(self.segmenter) is NoSegmenter or not isinstance(word, str):
            return ""
        if self.is_hashed:
            return "" if word == LINE_END or word in self.whole_words else word
        return "" if self.is_unsegmented(word) else word

    def count_spellings(self, words: Sequence[Hashable], counts: np.ndarray) -> dict[str, int]:
        """Return the argument for `Segmenter.fit`: the segmentable `words` with positive counts. It is never empty."""
        spellings = zip(self.get_spellings(words), counts.tolist(), strict=True)
        return {spelling: max(count, 1) for spelling, count in spellings if spelling} or {"a": 1}

    def segment(self, words: Sequence[Hashable]) -> Segmentation:
        """Segment `words`. Those that must not be segmented get an empty text and no pieces."""
        spellings = self.get_spellings(words)
        is_segmented = get_string_lengths(spellings) > 0
        text, bounds, spans = self.segmenter.segment_many(take_tokens(spellings, is_segmented))
        return Segmentation(text, bounds[compute_offsets(is_segmented)], spans)

    def segment_word(self, word: Hashable) -> Segmentation:
        """Segment one word. The last result is cached, because `wv[word]` usually follows `word in wv`."""
        cached_word, segmenter, segmentation = self._segmentation_cache
        if type(word) is not str or cached_word != word or segmenter is not self.segmenter:
            spelling = self._filter_spelling(word if self.is_hashed else normalize_nfc(word))
            segmentation = self.segmenter.segment_many([spelling]) if spelling else self.segment([word])
            self._segmentation_cache = word if type(word) is str else None, self.segmenter, segmentation
        return segmentation

    def find_rows(self, names: SubwordNames) -> np.ndarray:
        """Return the row of each of `names`, or MISSING."""
        rows = np.empty(len(names.kinds), np.int32)
        strings.find_entries(self.table, *names, rows)
        return rows

    def resolve(self, segmentation: Segmentation) -> WordSubwordIndex:
        """Look up the row of each piece. Shorter subwords replace a piece that has none."""
        return resolve_words(*segmentation, self.rules, self.table)

    def build_index(self, words: Sequence[Hashable], workers: int = 1) -> WordSubwordIndex:
        """Segment and resolve `words`. A word without any known subword gets no rows."""
        if not len(self):  # The segmenter may not be fitted yet.
            return create_empty_index(len(words))
        batches = _split_into_batches(words)
        indexes = map_in_threads(lambda batch: self.resolve(self.segment(batch)), batches, self.limit_workers(workers))
        return concatenate_indexes(indexes)

    # Adding rows

    def add_names(self, names: SubwordNames) -> tuple["SubwordVocabulary", np.ndarray]:
        """Add those of the distinct `names` that are new, as unnamed ones always are. Also return each name's row."""
        rows = self.find_rows(names)
        new_entries = np.flatnonzero(rows == MISSING)
        if not len(new_entries):
            return self, rows
        rows[new_entries] = len(self) + np.arange(len(new_entries))
        new_names = names if len(new_entries) == len(rows) else names.take(new_entries)
        return self.copy_with(table=strings.extend_table(self.table, *new_names)), rows

    def add_unnamed_rows(self, count: int) -> tuple["SubwordVocabulary", np.ndarray]:
        return self.add_names(create_unnamed(count))

    def add_word_tokens(self, words: Sequence[Hashable]) -> tuple["SubwordVocabulary", np.ndarray]:
        """Add a row named after each word. Also return those rows, with MISSING for words that are not segmented."""
        spellings = [""] * len(words) if self.ignores_spelling else self.get_spellings(pack_tokens(words))
        if self.is_hashed:  # fastText's spellings have no maximum length.
            spellings = [word if len(word) <= MAX_WORD_LENGTH else "" for word in spellings]
        tokens = Segmentation.from_words(spellings)
        rules = self.rules._replace(word_token=True, buckets=0)
        vocabulary, _ = self.add_names(count_subwords([tokens], [], NO_RARE_WORDS.counts, rules, 1).names)
        rows = np.full(len(words), MISSING, np.int32)
        rows[np.diff(tokens.bounds[:, 0]) > 0] = resolve_words(*tokens, rules, vocabulary.table).rows
        return vocabulary, rows

    def add_words(
        self, words: Sequence[Hashable], is_frequent: np.ndarray, rare: RareWords, workers: int
    ) -> tuple["SubwordVocabulary", WordSubwordIndex, WordSubwordIndex]:
        """Add rows for the new keys `words` and for common subwords. Also return the indexes of `words` and of `rare`.

        Each of `words` gets at least one row. Those that `is_frequent` marks contribute only their word token.
        """
        if self.is_hashed:
            vocabulary, rows = self.add_unnamed_rows(max(self.rules.buckets - len(self), 0) + len(words))
            index = append_word_tokens(vocabulary.build_index(words, workers), rows[len(rows) - len(words) :])
            return vocabulary, index, vocabulary.build_index(rare.words, workers)

        words = pack_tokens(words)
        frequent_words, batches = take_tokens(words, is_frequent), _split_into_batches(take_tokens(words, ~is_frequent))
        segmented = map_in_threads(self.segment, batches + _split_into_batches(rare.words), self.limit_workers(workers))
        segmented.insert(0, Segmentation.from_words(self.get_spellings(frequent_words)))
        first_rare = len(batches) + 1
        counts = count_subwords(segmented[:first_rare], segmented[first_rare:], rare.counts, self.rules, workers)
        entries = np.append(self._select_key_subwords(counts, len(words)), self._select_rare_subwords(counts, rare))
        vocabulary, _ = self.add_names(counts.names.take(entries))

        subword_rows = vocabulary.find_rows(counts.names)

        def resolve_batch(batch: int) -> WordSubwordIndex:
            span_rows = counts.get_span_rows(batch, subword_rows)
            return resolve_words(*segmented[batch], self.rules, vocabulary.table, span_rows)

        indexes = map_in_threads(resolve_batch, range(len(segmented)), workers)
        index, rare_index = concatenate_indexes(indexes[1:first_rare]), concatenate_indexes(indexes[first_rare:])
        if frequent_words:
            index = concatenate_indexes([index, vocabulary.build_index(frequent_words, workers)])
            index = take_words(index, np.argsort(np.argsort(is_frequent, kind="stable")))  # The order of `words`.
        unsegmented = np.flatnonzero(np.diff(index.offsets) == 0)
        vocabulary, rows = vocabulary.add_unnamed_rows(len(unsegmented))
        position = OTHER_TAG if self.rules.tags_as_positions else 0
        tokens = append_entry(create_empty_index(len(unsegmented)), rows, position, WORD_TAG)
        return vocabulary, replace_words(index, unsegmented, tokens), rare_index

    def _select_key_subwords(self, counts: SubwordCounts, key_count: int) -> np.ndarray:
        """Select word tokens, subwords of `min_piece_words` words, and single characters (the final fallback)."""
        # Pruning would leave a tiny vocabulary or a small update without subwords. Without word tokens it always
        # applies, or the subwords that are unique to a word would act as its token.
        prunes = key_count >= MIN_WORDS_TO_PRUNE or not self.options.word_token
        text, offsets, kinds = counts.names
        is_kept = counts.word_counts >= (self.segmenter.min_piece_words if prunes else 1)
        is_kept |= (kinds & WHOLE_WORD == WHOLE_WORD) | strings.find_single_characters(text, offsets)
        return np.flatnonzero(is_kept[: counts.key_subword_count])

    def _select_rare_subwords(self, counts: SubwordCounts, rare: RareWords) -> np.ndarray:
        """Select the subwords that several rare words share, if they occur in at least `min_count` tokens.

        With a lower threshold, chaining the saved subwords would rebuild a rare token. Single characters are exempt.
        """
        names = counts.names
        is_kept = counts.word_counts >= max(self.segmenter.min_piece_words, MIN_RARE_SUBWORD_WORDS)
        is_kept &= (counts.rare_token_counts >= rare.min_count) | strings.find_single_characters(*names[:2])
        is_kept[: counts.key_subword_count] = False
        return names.sort_entries(np.flatnonzero(is_kept))

    def to_state(self) -> dict[str, Any]:
        """Return the saved form. The fields of `options` are public parameters, and so stable."""
        text, offsets, kinds = self.names
        return {
            "segmenter": segmenter_to_state(self.segmenter),
            "options": asdict(self.options),
            "whole_words": [],
            "whole_word_digests": self.whole_words.list_digests(),
            "preprocessor": self.preprocessor and preprocessor_to_state(self.preprocessor),
            "ids": None if self.ids is NO_IDENTIFIERS else self.ids.to_state(),
            "piece_text": text,
            "piece_offsets": offsets,
            "piece_kinds": kinds,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        vocabulary = cls(
            segmenter_from_state(state["segmenter"]),
            SubwordOptions(**state["options"]),
            WholeWords(frozenset(state["whole_words"]), frozenset(state.get("whole_word_digests", ()))),
            None if state["preprocessor"] is None else preprocessor_from_state(state["preprocessor"]),
            NO_IDENTIFIERS if state["ids"] is None else IdentifierClassifier.from_state(state["ids"]),
        )
        vocabulary.table = strings.build_table(state["piece_text"], state["piece_offsets"], state["piece_kinds"])
        return vocabulary
