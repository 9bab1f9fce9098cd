"""NFC normalization, in which words are stored and compared, and the removal of optional marks."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import regex

from gensim_subword._util.strings import PackedStrings, join_strings, to_code_points

MAX_WORD_LENGTH = 256
"""The maximum number of characters in a token that is segmented into subwords."""

_MAX_DECOMPOSITION_LENGTH = 4  # Code points in the NFD form of one character.
_WORDS_PER_CHECK = 2048
_FIRST_COMBINING_CHARACTER = 0x300
_UNSTABLE_CHARACTER = regex.compile(r"[\P{NFC_Quick_Check=Yes}\P{Canonical_Combining_Class=0}]")
# The points of Hebrew, Arabic and Syriac, the stress accent of Cyrillic, and the selectors of emoji.
_OPTIONAL_MARKS = regex.compile(
    r"[\p{Hebrew}\p{Arabic}\p{Syriac}]\K\p{Mn}+|\p{Cyrillic}\K\N{COMBINING ACUTE ACCENT}|\p{Variation_Selector}"
)


def remove_optional_marks(word: str) -> str:
    """Return the NFC form of `word` without the marks that writers may omit. Composed letters such as أ stay."""
    return _OPTIONAL_MARKS.sub("", normalize_nfc(word))


def normalize_nfc(word: Any) -> Any:
    """Return the NFC form of a string. Overlong tokens are unchanged, since normalizing can take quadratic time."""
    if isinstance(word, str) and not word.isascii() and len(word) <= _MAX_DECOMPOSITION_LENGTH * MAX_WORD_LENGTH:
        return unicodedata.normalize("NFC", word)
    return word


def _are_nfc(words: Sequence[str]) -> bool:
    """Test the distinct characters first. That is several times as fast, and mostly conclusive."""
    text = join_strings(words)
    if text.isascii():
        return True
    characters = to_code_points(text)
    distinct = np.unique(characters[characters >= _FIRST_COMBINING_CHARACTER])
    if not _UNSTABLE_CHARACTER.search("".join(map(chr, distinct.tolist()))):
        return True
    return max(map(len, words)) <= MAX_WORD_LENGTH and unicodedata.is_normalized("NFC", "\n".join(words))


def normalize_nfc_batch(words: Sequence[Any]) -> Sequence[Any]:
    """Apply `normalize_nfc` to each word. A fast path returns `words` itself if nothing changes."""
    if isinstance(words, PackedStrings) and words.is_known_nfc:
        return words
    try:
        if all(_are_nfc(words[start : start + _WORDS_PER_CHECK]) for start in range(0, len(words), _WORDS_PER_CHECK)):
            if isinstance(words, PackedStrings):
                words.is_known_nfc = True
            return words
    except TypeError:  # Some tokens are not strings.
        pass
    return list(map(normalize_nfc, words))
