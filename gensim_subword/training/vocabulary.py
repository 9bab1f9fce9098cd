"""Word counting, vocabulary selection, and the sampling tables and Huffman tree, all by gensim's rules."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from gensim.models import Word2Vec
from gensim.utils import keep_vocab_item

from gensim_subword._util.arrays import compute_offsets
from gensim_subword._util.progress import logger
from gensim_subword._util.strings import are_all_strings, get_string_lengths, reorder_tokens, take_tokens
from gensim_subword._util.unicode import normalize_nfc_batch
from gensim_subword.config import MIN_RARE_WORD_CHARACTERS, RARE_WORD_CHARACTERS_PER_WORD
from gensim_subword.corpus.encoding import encode_sentences
from gensim_subword.kernels.objective import HuffmanTree
from gensim_subword.kernels.sampling import compute_huffman_paths, fill_alias_table
from gensim_subword.pieces.identifiers import NO_IDENTIFIERS, IdentifierClassifier
from gensim_subword.pieces.vocabulary import RareWords
from gensim_subword.preprocessor import Preprocessor
from gensim_subword.training.backend import CorpusPass
from gensim_subword.training.id_detection import buffer_first_sentences, detect_identifiers
from gensim_subword.training.pending_counts import PendingCounts
from gensim_subword.vectors.mutation import extend_attributes, set_vocabulary
from gensim_subword.vectors.store import VectorStore, build_key_to_index, find_key_indices, get_key_cache

type TrimRule = Callable[[Any, int, int], int]

NO_TREE = HuffmanTree(np.zeros(1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.uint8))
_NULL_WORD = "\0"

# Counting


class CorpusCounts(Mapping[Any, int]):
    """A view of a corpus's token counts. It builds a dictionary, which is large for a web crawl, only for lookups."""

    def __init__(self, corpus: CorpusPass) -> None:
        self._corpus = corpus

    @cached_property
    def dictionary(self) -> dict[Any, int]:
        return self._corpus.get_counts()

    def __getitem__(self, word: Any) -> int:
        return self.dictionary[word]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._corpus.types)

    def __len__(self) -> int:
        return len(self._corpus.types)

    def to_arrays(self) -> tuple[Sequence[Any], np.ndarray]:
        return self._corpus.types, self._corpus.type_counts


class CorpusScan(NamedTuple):
    """The result of one counting pass over a corpus."""

    counts: Mapping[Any, int]
    word_count: int
    sentence_count: int
    identifiers: IdentifierClassifier = NO_IDENTIFIERS
    preprocessor: Preprocessor | None = None
    """The one that the model must adopt together with the counts."""

    def get_raw_vocab(self) -> Mapping[Any, int]:
        """Return `counts` as a dictionary that the user may keep and edit."""
        return self.counts.dictionary if isinstance(self.counts, CorpusCounts) else self.counts


def scan_corpus(corpus: CorpusPass, find_identifiers: bool) -> CorpusScan:
    """Count every token of the corpus."""
    logger.info("collecting all words and their counts")
    counts, totals = CorpusCounts(corpus), (corpus.word_count, corpus.sentence_count)
    logger.info("collected %i word types from a corpus of %i raw words and %i sentences", len(counts), *totals)
    return CorpusScan(counts, *totals, detect_identifiers(corpus) if find_identifiers else NO_IDENTIFIERS)


def scan_corpus_with_pruning(
    sentences: Iterable[Sequence[Any]],
    max_vocab_size: int,
    progress_per: int,
    trim_rule: TrimRule | None,
    find_identifiers: bool,
) -> CorpusScan:
    """Count with gensim's own loop, which prunes the counts whenever they exceed `max_vocab_size` words."""
    counter = Word2Vec.__new__(Word2Vec)  # `scan_vocab` reads no other attribute.
    counter.max_vocab_size = max_vocab_size
    first_sentences: list[Sequence[Any]] = []
    sentences = buffer_first_sentences(iter(sentences), first_sentences)
    word_count, sentence_count = counter.scan_vocab(sentences, progress_per=progress_per, trim_rule=trim_rule)
    identifiers = detect_identifiers(encode_sentences(first_sentences)) if find_identifiers else NO_IDENTIFIERS
    return CorpusScan(counter.raw_vocab, word_count, sentence_count, identifiers)


# Selecting the vocabulary


class VocabularySelection(NamedTuple):
    """The counted words, split into those that enter the vocabulary and those that are dropped."""

    min_count: int
    """The effective threshold, which `max_final_vocab` may have raised."""
    words: Sequence[Any]
    counts: np.ndarray
    dropped: Sequence[Any]
    dropped_counts: np.ndarray
    """The counts in this corpus alone, so that no carried count can put a rare word's subwords into the vectors."""
    dropped_totals: np.ndarray
    pending: PendingCounts
    """The counts of earlier corpora, without the words above."""

    def get_pending_counts(self, wv: VectorStore, trim_rule: TrimRule | None, update: bool) -> PendingCounts:
        """Return the counts that carry over: those of the words outside `wv` that lack only occurrences."""
        is_pending = self.dropped_totals < self.min_count
        if update:
            is_pending &= find_key_indices(wv, self.dropped) < 0
        if trim_rule is not None:
            would_keep = (keep_vocab_item(word, self.min_count, self.min_count, trim_rule) for word in self.dropped)
            is_pending &= np.fromiter(would_keep, bool, len(self.dropped))
        return self.pending.add_words(take_tokens(self.dropped, is_pending), self.dropped_totals[is_pending])

    def build_report(self, sample: float) -> dict[str, int]:
        """Return the dictionary that gensim's `prepare_vocab` returns."""
        keep_probabilities = compute_keep_probabilities(self.counts, sample)
        return {
            "drop_unique": len(self.dropped),
            "retain_total": int(self.counts.sum()),
            "downsample_unique": int((keep_probabilities < 1).sum()),
            "downsample_total": int((keep_probabilities * self.counts).sum()),
            "num_retained_words": len(self.words),
        }

    def require_nonempty(self, update: bool) -> None:
        """Raise a RuntimeError if no token was counted or, unless this is an `update`, none was selected."""
        if not self.words and not self.dropped:
            raise RuntimeError(
                "the corpus is empty, so there is no vocabulary to build: it has no sentences, or only blank ones, "
                "or preprocessing removed every token"
            )
        if not self.words and not update:
            raise RuntimeError(
                f"the vocabulary is empty, as no word occurs min_count={self.min_count} times (the most frequent "
                f"occurs {self.dropped_counts.max()}) and passes any trim_rule: lower min_count, or use more text"
            )


def _split_counts(counts: Mapping[Any, int]) -> tuple[Sequence[Any], np.ndarray]:
    if isinstance(counts, CorpusCounts):
        return counts.to_arrays()
    return list(counts), np.fromiter(counts.values(), np.int64, len(counts))


def _merge_unicode_forms(words: Sequence[Any], counts: np.ndarray) -> tuple[Sequence[Any], np.ndarray]:
    """Sum the counts of words that are equal in Unicode NFC, under their most frequent form."""
    normalized_words = normalize_nfc_batch(words)
    if normalized_words is words or normalized_words == words:
        return words, counts
    groups: dict[Any, dict[Any, int]] = {}
    for word, normalized, count in zip(words, normalized_words, counts.tolist(), strict=True):
        groups.setdefault(normalized, {})[word] = count
    return _split_counts({max(forms, key=forms.__getitem__): sum(forms.values()) for forms in groups.values()})


def select_words(
    raw_counts: Mapping[Any, int],
    pending: PendingCounts,
    min_count: int,
    max_final_vocab: int | None,
    trim_rule: TrimRule | None,
) -> VocabularySelection:
    """Split the words by their counts, to which the `pending` ones of earlier corpora are added."""
    tokens, new_counts = _merge_unicode_forms(*_split_counts(raw_counts))
    pending, counts = pending.pop_words(tokens)
    counts += new_counts
    if max_final_vocab is not None and max_final_vocab < len(counts):
        min_count = max(min_count, int(np.sort(counts)[::-1][max_final_vocab]) + 1)
    if trim_rule is None:
        is_kept = counts >= min_count
    else:
        items = zip(tokens, counts.tolist(), strict=True)
        is_kept = np.array([keep_vocab_item(*item, min_count, trim_rule) for item in items], bool)
    words, dropped = take_tokens(tokens, is_kept), take_tokens(tokens, ~is_kept)
    return VocabularySelection(
        min_count, words, counts[is_kept], dropped, new_counts[~is_kept], counts[~is_kept], pending
    )


def select_within_budget(words: Sequence[Any], counts: np.ndarray, vocabulary_size: int) -> np.ndarray:
    """Return the ascending indices of the rare `words` that train their subwords, within a budget of characters.

    A web crawl has millions of URLs and hashes. Repeated words therefore come first, then alphabetic, then short ones.
    """
    if not are_all_strings(words):  # Other tokens have no subwords.
        words = [word if isinstance(word, str) else "" for word in words]
    lengths = get_string_lengths(words)
    budget = max(RARE_WORD_CHARACTERS_PER_WORD * vocabulary_size, MIN_RARE_WORD_CHARACTERS)
    if lengths.sum() <= budget:
        return np.arange(len(words))
    is_alphabetic = np.fromiter(map(str.isalpha, words), bool, len(words))
    order = np.lexsort((np.minimum(lengths, 255).astype(np.uint8), ~is_alphabetic, counts < 2))[:budget]
    return np.sort(order[: lengths[order].cumsum().searchsorted(budget, "right")])


# Changing the vocabulary of the vectors


def append_words(wv: VectorStore, words: list[Any], counts: np.ndarray) -> None:
    """Extend the vocabulary, without mutating any list or array that another object may share."""
    old_count = len(wv)
    get_key_cache(wv)
    if words:
        key_to_index = wv.key_to_index | build_key_to_index(words, old_count)
        wv.index_to_key, wv.key_to_index = wv.index_to_key + words, key_to_index
    extend_attributes(wv)
    wv.expandos["count"] = np.append(get_word_counts(wv)[:old_count], counts)


def append_null_word(wv: VectorStore) -> bool:
    """Append gensim's padding word if it is missing, and return whether it was."""
    if _NULL_WORD in wv.key_to_index:
        return False
    append_words(wv, [_NULL_WORD], np.ones(1, np.int64))
    return True


def replace_vocabulary(wv: VectorStore, words: list[Any], counts: np.ndarray) -> None:
    """Replace the keys, and discard the vectors, locks and other per-word attributes."""
    set_vocabulary(wv, [], np.zeros((0, wv.vector_size), np.float32), {})
    wv.vectors_lockf = np.ones(1, np.float32)
    append_words(wv, words, counts)


def apply_selection(wv: VectorStore, selection: VocabularySelection, update: bool, sort: bool) -> RareWords:
    """Replace the vocabulary with `selection`, or with `update` extend it. Return the rare words worth training."""
    words, counts = selection.words, selection.counts
    rare_words, rare_counts = selection.dropped, selection.dropped_counts
    if update:
        wv.expandos = dict(wv.expandos)
        wv.expandos["count"] = get_word_counts(wv).astype(np.int64)
        rare_words, rare_counts = _add_known_counts(wv, rare_words, rare_counts)
        append_words(wv, *_add_known_counts(wv, words, counts))
    elif sort:
        order = np.argsort(counts, kind="stable")[::-1]
        replace_vocabulary(wv, list(reorder_tokens(words, order)), counts[order])
    else:
        replace_vocabulary(wv, list(words), counts)
    selected = select_within_budget(rare_words, rare_counts, len(wv))
    return RareWords(take_tokens(rare_words, selected), rare_counts[selected], selection.min_count)


def _add_known_counts(wv: VectorStore, words: Sequence[Any], counts: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Add `counts` to those of the `words` that are in the vocabulary. Return the other words and their counts."""
    indices = find_key_indices(wv, words)
    is_new = indices < 0
    wv.expandos["count"][indices[~is_new]] += counts[~is_new]
    return list(compress(words, is_new)), counts[is_new]


# Per-word tables


def get_word_counts(wv: VectorStore) -> np.ndarray:
    """Return each word's corpus count, which is 0 for a word that was added with its vector."""
    wv.allocate_vecattrs(["count"], [int])
    return wv.expandos["count"]


def get_word_locks(wv: VectorStore) -> np.ndarray:
    """Return each word's learning-rate factor. As in gensim, a shorter `vectors_lockf` is repeated."""
    locks = np.asarray(wv.vectors_lockf, np.float32)
    return np.full(len(wv), locks[0]) if len(locks) == 1 else np.resize(locks, len(wv))


def find_distinct_indices(indices: np.ndarray, count: int) -> np.ndarray:
    """Return the sorted distinct values of `indices`, which are below `count`, in linear time. -1 is ignored."""
    is_present = np.zeros(count + 1, bool)
    is_present[indices] = True
    return np.flatnonzero(is_present[:count])


def compute_keep_probabilities(counts: np.ndarray, sample: float | None) -> np.ndarray:
    """Return word2vec's subsampling probabilities. The threshold count is at least 1, to keep a tiny corpus intact."""
    if not sample:
        return np.ones(len(counts))
    threshold = sample * counts.sum() if sample < 1 else int(sample * (3 + np.sqrt(5)) / 2)
    ratio = np.maximum(counts, 1) / max(threshold, 1)
    return np.minimum((np.sqrt(ratio) + 1) / ratio, 1)


def compute_noise_distribution(counts: np.ndarray, exponent: float) -> np.ndarray:
    """Return negative-sampling probabilities proportional to counts ** exponent. A count of 0 gets 0, unless all do."""
    log_weights = np.log(np.maximum(counts, 1)) * exponent
    weights = np.exp(log_weights - log_weights.max())
    if counts.any():
        weights[counts <= 0] = 0
    return weights / np.trim_zeros(weights, "b").sum()  # Appended keys must not change the rounding of the sum.


def build_alias_table(probabilities: np.ndarray) -> np.ndarray:
    """Return the table for sampling from `probabilities` in constant time by Walker's alias method."""
    size = len(probabilities)
    table = np.repeat(np.arange(size, dtype=np.int32), 2).reshape(size, 2)  # Each row starts as its own alias.
    fill_alias_table(table, probabilities * size, np.argsort(probabilities, kind="stable"))
    return table


# The Huffman tree of hierarchical softmax


def assign_huffman_codes(wv: VectorStore) -> None:
    """Store each word's inner nodes and branch bits in the attributes `point` and `code`, as gensim does."""
    counts = np.maximum(get_word_counts(wv), 1)
    offsets, nodes, codes = compute_huffman_paths(counts, np.argsort(counts, kind="stable"))
    for name, values in (("point", nodes), ("code", codes)):
        paths = (values[start:end] for start, end in pairwise(offsets.tolist()))
        wv.expandos[name] = np.fromiter(paths, object, len(counts))


def extend_huffman_codes(wv: VectorStore) -> None:
    """Give each word without a path a leaf, by splitting an existing one. A new tree would invalidate trained nodes.

    The leaves that are shallowest for their counts are split. The tree is rebuilt only if half of the words are new.
    """
    wv.allocate_vecattrs(["point", "code"], [np.object_] * 2)
    nodes, codes = wv.expandos["point"].copy(), wv.expandos["code"].copy()
    has_path = np.array([isinstance(path, np.ndarray) for path in nodes], bool)
    old_words, new_words = np.flatnonzero(has_path), np.flatnonzero(~has_path)
    if len(new_words) >= len(old_words):
        assign_huffman_codes(wv)
        return
    excess_depths = np.log2(np.maximum(get_word_counts(wv)[old_words], 1)) + list(map(len, nodes[old_words]))
    siblings = old_words[np.argsort(excess_depths, kind="stable")]
    for node, (word, sibling) in enumerate(zip(new_words, siblings, strict=False), len(old_words) - 1):
        nodes[word] = nodes[sibling] = np.append(nodes[sibling], nodes[sibling].dtype.type(node))
        prefix = codes[sibling]
        codes[word], codes[sibling] = np.append(prefix, prefix.dtype.type(1)), np.append(prefix, prefix.dtype.type(0))
    wv.expandos = wv.expandos | {"point": nodes, "code": codes}


def build_huffman_paths(wv: VectorStore, words: np.ndarray) -> HuffmanTree:
    """Concatenate the stored paths of the ascending indices `words`, after extending the tree if one has none."""
    wv.allocate_vecattrs(["point"], [np.object_])
    if not all(isinstance(path, np.ndarray) for path in wv.expandos["point"][words]):
        extend_huffman_codes(wv)
    if not len(words):
        return NO_TREE
    nodes, codes = list(wv.expandos["point"][words]), list(wv.expandos["code"][words])
    depths = np.zeros(len(wv), int)
    depths[words] = list(map(len, nodes))
    return HuffmanTree(compute_offsets(depths), np.concatenate(nodes), np.concatenate(codes))
