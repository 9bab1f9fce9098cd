"""Vocabulary statistics that indicate morph boundaries, as features for the supervised segmenter's CRF.

A lexicon is a trie of the words with a row of statistics per node, that is per prefix. A second lexicon of the reversed
words describes the suffixes.
"""

import functools
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from gensim_subword._util.strings import encode_code_points
from gensim_subword.kernels.crf import features
from gensim_subword.kernels.crf.features import FeatureResources, Lexicon
from gensim_subword.kernels.trie import CHARACTER_BITS, ROOT, KeyIndex, build_trie

_BASE_VOWELS = "aeiouyıæøœə" "αεηιουω" "аеиоуыэюяіє"  # fmt: skip
_MIN_STEM_LENGTH = 3


def build_feature_resources(word_counts: Mapping[str, float], affixes: Sequence[str]) -> FeatureResources:
    """Build the lexicons of the vocabulary and of `affixes`. No string may be empty."""
    forward, backward = _build_lexicons(word_counts)
    return FeatureResources(forward, backward, _build_lexicons(dict.fromkeys(affixes, 1))[0], _classify_characters())


@functools.cache
def _classify_characters() -> np.ndarray:
    """Classify the code points below U+3000 as vowel, consonant or symbol. The CRF treats others as consonants."""
    bases = [unicodedata.normalize("NFD", chr(code))[0].lower() for code in range(0x3000)]
    classes = np.where([base.isalpha() for base in bases], features.CONSONANT, features.SYMBOL).astype(np.int8)
    classes[[base in _BASE_VOWELS for base in bases]] = features.VOWEL
    return classes


def _build_lexicons(word_counts: Mapping[str, float]) -> tuple[Lexicon, Lexicon]:
    """Return the lexicons of the words and of the reversed words."""
    characters, lengths = encode_code_points(list(word_counts))
    counts = np.fromiter(word_counts.values(), np.float64, len(lengths))
    ends = lengths.cumsum()
    first, last = np.repeat(ends - lengths, lengths), np.repeat(ends - 1, lengths)
    remaining = last - np.arange(len(characters))
    # The index of the same character when its word is spelled backwards.
    mirror = first + remaining
    forward, backward = build_trie(characters.copy(), lengths), build_trie(characters[mirror], lengths)

    def build_lexicon(trie: KeyIndex, paths: np.ndarray, opposite_paths: np.ndarray) -> Lexicon:
        completes_opposite_word = np.isin(opposite_paths, opposite_paths[ends - 1], kind="table")
        remainder_is_word = completes_opposite_word[mirror - 1] & (remaining >= _MIN_STEM_LENGTH)
        return Lexicon(trie, _compute_statistics(trie, paths, paths[ends - 1], counts, remainder_is_word))

    return build_lexicon(*forward, backward[1]), build_lexicon(*backward, forward[1])


def _compute_statistics(
    trie: KeyIndex, paths: np.ndarray, word_nodes: np.ndarray, counts: np.ndarray, remainder_is_word: np.ndarray
) -> np.ndarray:
    """Return a row per trie node. The divisors scale the values to about 1, so that one L2 penalty suits all."""
    node_count = len(trie.keys)
    parents, letters = np.divmod(trie.keys, 1 << CHARACTER_BITS)
    descendant_counts = np.bincount(paths, minlength=node_count)
    statistics = np.zeros((node_count, features.STATISTIC_COUNT), np.float32)
    statistics[word_nodes, features.IS_WORD] = 1
    statistics[word_nodes, features.LOG_COUNT] = np.log1p(counts) / 8
    statistics[:, features.LOG_WORDS] = np.log1p(2 * descendant_counts) / 5
    # Harris's successor variety: many different letters can follow the end of a morph.
    variety = np.bincount(parents[1:], minlength=node_count) + statistics[:, features.IS_WORD]
    statistics[:, features.LOG_VARIETY] = np.log(np.maximum(variety, 1)) / 2
    # The fraction of the words with this prefix that remain a word without it.
    statistics[:, features.SEPARABILITY] = (
        2 * np.bincount(paths, remainder_is_word, node_count) / (descendant_counts + 2)
    )
    # The letter that completes the most frequent word.
    by_count = word_nodes[np.argsort(-counts, kind="stable")]
    completed, most_frequent = np.unique(parents[by_count], return_index=True)
    statistics[completed, features.COMPLETION] = letters[by_count[most_frequent]]
    statistics[ROOT] = 0
    return statistics
