"""Detect identifiers: tokens such as SKU-0017 whose spelling does not predict their contexts, and that get no subwords.

Tokens are grouped by shape (see `pieces.identifiers`), and each group takes the same test. A token's occurrences are
split into two halves, each represented by a vector of its context tokens. With sim the cosine of two halves,

    ratio = (sim(token, its spelling neighbor) - sim(token, another's)) / (sim(token, itself) - sim(token, another))

is about 0.3 for the words of a language and 0 for identifiers. If a group's test is inconclusive, its tokens are tested
under their next shape, and after the last one they keep their subwords.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gensim_subword import config
from gensim_subword._util.arrays import compute_offsets, gather_ragged
from gensim_subword._util.garbage_collector import pause_garbage_collector
from gensim_subword._util.progress import logger, track_phase
from gensim_subword._util.strings import reorder_tokens
from gensim_subword._util.unicode import MAX_WORD_LENGTH
from gensim_subword.kernels.windows import SENTENCE_END
from gensim_subword.pieces.identifiers import NO_IDENTIFIERS, IdentifierClassifier, Shapes, compute_shapes
from gensim_subword.training.backend import CorpusPass

# Sample sizes, which bound the time and memory of the test.
_MAX_TOKENS, _MAX_BUFFERED_TOKENS, _MAX_OCCURRENCES, _MAX_WORDS = 4_000_000, 500_000, 1_000_000, 30_000
_MIN_PAIRS, _MAX_PAIRS = 200, 1000
_MAX_COMPARED_LENGTH = 80
_WINDOW = np.array([0, -1, -2, 1, 2])  # The offsets of a token and of its context.
_WINDOW_HASH = np.random.default_rng(0).integers(2**62, size=len(_WINDOW))
_NAMESPACE = re.compile(r".*[/#:]|")


def buffer_first_sentences(sentences: Iterable[Sequence[Any]], buffer: list[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """Yield `sentences`, and copy enough of the first ones to `buffer` for `detect_identifiers`."""
    token_count = 0
    for sentence in sentences:
        if token_count < _MAX_BUFFERED_TOKENS:
            buffer.append(list(sentence))
            token_count += len(sentence) + 1
        yield sentence


@track_phase("looking for ids")
@pause_garbage_collector()
def detect_identifiers(corpus: CorpusPass) -> IdentifierClassifier:
    """Test each shape that has enough tokens, and return the classifier for those that are identifiers."""
    sample = _ContextSample(corpus)
    unlabeled, labels, identifiers = dict(sample.shapes), {}, []
    for level in Shapes._fields:
        for shape, group in _group_by_shape(unlabeled, level).items():
            if (label := sample.classify_group(group)) is not None:
                labels[shape] = label
                for word in group:
                    del unlabeled[word]
            if label:
                logger.info("tokens like %.60r are classified as identifiers, and not segmented", group[0])
                identifiers += group
    if not identifiers:
        return NO_IDENTIFIERS
    return IdentifierClassifier.fit(labels, identifiers, sample.shapes.keys() - identifiers)


def _group_by_shape(shapes: dict[str, Shapes], level: str) -> dict[str, list[str]]:
    """Group the words by the field `level` of their `shapes`, and return the groups that are large enough to test."""
    groups = defaultdict(list)
    for word, word_shapes in shapes.items():
        groups[getattr(word_shapes, level)].append(word)
    selected = {shape: _select_length_peak(shape, groups) for shape in groups} if level == "sized" else groups
    return {shape: group for shape, group in selected.items() if shape and len(group) >= config.ID_MIN_SHAPE_WORDS}


def _select_length_peak(shape: str, groups: dict[str, list[str]]) -> list[str]:
    """If the length in `shape` is more frequent than both adjacent ones together, return its atypical words."""
    length, category = shape.split(":")
    if len(groups[shape]) <= sum(len(groups.get(f"{int(length) + step}:{category}", ())) for step in (-1, 1)):
        return []
    others = [word for other, words in groups.items() if other != shape and other.endswith(category) for word in words]
    return list(filter(IdentifierClassifier.fit({shape: True}, groups[shape], others).is_identifier, groups[shape]))


class _ContextSample:
    """A sample of the corpus's words, with their spelling neighbors and a sample of their occurrences."""

    def __init__(self, corpus: CorpusPass) -> None:
        self._random = random = np.random.default_rng(0)
        types, tokens = corpus.get_excerpt(_MAX_TOKENS)
        self._tokens = np.pad(tokens, _WINDOW.max(), constant_values=SENTENCE_END)
        # The last entry of each table by token id is that of SENTENCE_END, which is -1.
        counts = np.append(np.bincount(self._tokens - SENTENCE_END, minlength=len(types) + 1)[1:], 0)
        self._weights = np.log(len(self._tokens) / np.maximum(counts, 1), dtype=np.float32) * (counts > 0)
        candidates = random.permutation(np.flatnonzero(counts >= config.ID_MIN_COUNT))[:_MAX_WORDS]
        items = zip(reorder_tokens(types, candidates), candidates.tolist(), strict=True)
        ids = {word: token_id for word, token_id in items if isinstance(word, str) and len(word) <= MAX_WORD_LENGTH}
        self.shapes = {word: compute_shapes(word) for word in ids}
        self._indices = {word: index for index, word in enumerate(ids)}
        self._token_ids = np.array(list(ids.values()), int)
        self._neighbors, self._overlaps = _find_spelling_neighbors(list(ids))

        prefixed = set().union(*_group_by_shape(self.shapes, "prefix").values())
        self._is_code = np.zeros(len(counts), bool)
        self._is_code[self._token_ids] = [word in prefixed or self.shapes[word][-1] == ":mixed" for word in ids]

        indices, keep_probabilities = np.zeros(len(counts), np.uint16), np.zeros(len(counts), np.float32)
        indices[self._token_ids] = np.arange(len(ids))
        keep_probabilities[self._token_ids] = _MAX_OCCURRENCES / (len(ids) * counts[self._token_ids])
        positions = np.flatnonzero(random.random(len(self._tokens), np.float32) < keep_probabilities[self._tokens])
        word_indices = indices[self._tokens[positions]]
        self._positions = positions[np.argsort(word_indices, kind="stable")]
        self._offsets = compute_offsets(np.bincount(word_indices, minlength=len(ids)))

    def classify_group(self, group: list[str]) -> bool | None:
        """Return True for identifiers, False for words, or None if the test is inconclusive.

        Treating words as identifiers is the more harmful error, so the evidence needed depends on two signs: the tokens
        are codes (they have digits or a common prefix), and their contexts are codes or each other, as in graph walks.
        """
        members = np.array([self._indices[word] for word in group])
        # The test uses the quarter with the closest neighbors, which in a natural language are mostly inflections.
        tested = np.argsort(-self._overlaps[members], kind="stable")[: np.clip(len(group) // 4, _MIN_PAIRS, _MAX_PAIRS)]
        # "Another" token is the previous one in a random order, from the same namespace, such as a URI's path.
        namespaces = [_NAMESPACE.findall(group[index])[0] for index in tested]
        words = members[tested[np.lexsort((self._random.random(len(tested)), namespaces))]]
        halves = self._build_context_vectors(words)
        to_self = _compute_excess_similarities(halves, halves)
        to_neighbor = _compute_excess_similarities(halves, self._build_context_vectors(self._neighbors[words]))
        error = to_neighbor.std() / math.sqrt(len(words))
        if to_self.mean() <= 2 * config.ID_STANDARD_ERRORS * error:
            return None  # The contexts do not tell the tokens apart.
        ratio, margin = max(to_neighbor.mean(), 0) / to_self.mean(), config.ID_STANDARD_ERRORS * error / to_self.mean()

        is_similar = self._is_code.copy()
        is_similar[self._token_ids[members]] = True
        contexts = self._get_windows(words)[1][:, 1:]
        signs = self._is_code[self._token_ids[members]].mean(), is_similar[contexts[contexts != SENTENCE_END]].mean()
        if min(signs) > 0.5:
            return bool(ratio < 2 * config.ID_MAX_RATIO)
        if ratio - margin > config.ID_MAX_RATIO:
            return False
        return True if ratio + margin < config.ID_MAX_RATIO and max(signs) > 0.5 else None

    def _get_windows(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each occurrence's index in `words`, and its tokens at `_WINDOW`, masked beyond the sentence."""
        offsets, entries = gather_ragged(self._offsets, words)
        windows = self._tokens[self._positions[entries, np.newaxis] + _WINDOW]
        windows[:, 2::2][windows[:, 1::2] == SENTENCE_END] = SENTENCE_END
        return np.repeat(np.arange(len(words)), np.diff(offsets)), windows

    def _build_context_vectors(self, words: np.ndarray) -> list[sparse.csr_array]:
        """Return a matrix for each half of the occurrences of `words`, whose rows are unit TF-IDF vectors."""
        rows, windows = self._get_windows(words)
        # Equal windows go to the same half, or in duplicated text each word would resemble only itself.
        rows += len(words) * (windows @ _WINDOW_HASH < 0)
        entries = np.repeat(rows, len(_WINDOW) - 1), windows[:, 1:].ravel() % len(self._weights)
        matrix = sparse.csr_array((np.ones(len(entries[0]), np.float32), entries), (2 * len(words), len(self._weights)))
        matrix.data = np.sqrt(matrix.data) * self._weights[matrix.indices]
        matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)) + 1e-9, np.diff(matrix.indptr))
        return [matrix[: len(words)], matrix[len(words) :]]


def _compute_excess_similarities(first: list[sparse.csr_array], second: list[sparse.csr_array]) -> np.ndarray:
    """Return each row's similarity to the same row of `second`, minus that to the previous row, in opposite halves."""
    previous = np.arange(first[0].shape[0]) - 1
    halves = zip(first, second[::-1], strict=True)
    return np.sum([(own * (other - other[previous])).sum(axis=1) for own, other in halves], axis=0)


def _find_spelling_neighbors(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return for each word the index of the word that shares its longest prefix or suffix, and their overlap."""
    neighbors, overlaps = np.zeros(len(words), int), np.full(len(words), -1.0)
    width = min(max(map(len, words), default=1), _MAX_COMPARED_LENGTH)
    for step in (1, -1):
        texts = np.array([word[::step] for word in words], f"U{width}")
        order = np.argsort(texts)
        characters, lengths = texts[order, np.newaxis].view(np.uint32), np.strings.str_len(texts)[order]
        # The constant discounts short words, which share characters by chance.
        scores = (characters[:-1] != characters[1:]).argmax(axis=1) / (lengths[:-1] + lengths[1:] + 4)
        for first, second in ((order[:-1], order[1:]), (order[1:], order[:-1])):
            is_closer = scores > overlaps[first]
            neighbors[first[is_closer]], overlaps[first[is_closer]] = second[is_closer], scores[is_closer]
    return neighbors, overlaps
