"""Tokens that are never segmented: detected identifiers such as `SKU-0017`, and the entries of `whole_words`.

`training.id_detection` fits the `IdentifierClassifier` to a corpus. A token's shapes are coarse descriptions of it.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, filterfalse
from typing import Any, NamedTuple, Self

from gensim_subword._util.unicode import normalize_nfc
from gensim_subword.config import ID_MIN_SHAPE_WORDS, require_words
from gensim_subword.preprocessor import Preprocessor

_DIGITS = re.compile(r"\d+")
_PREFIX = re.compile(r"[^-_:/.|=@]*[-_:/.|=@]")
_MAX_SHAPE_LENGTH = 64
_EXACT_MARKERS = ("=", "^")
_CODE_CLASSES = (":mixed", ":marked")


class Shapes(NamedTuple):
    """Descriptions of a token, in order of increasing generality. The examples are those of `SKU-0017`."""

    masked: str
    """The text with each number masked: `=SKU-0`."""
    prefix: str
    """The masked text through its first separator: `^SKU-`. It is empty if there is no separator."""
    sized: str
    """The length and character class: `8:mixed`."""
    character_class: str
    """`:mixed`."""


def compute_shapes(word: str) -> Shapes:
    masked, prefix = word, ""
    if not word.isalpha():
        masked = _DIGITS.sub("0", word)
        if match := _PREFIX.match(masked):
            prefix = f"^{match[0]}"
        word_class = "mixed" if "0" in masked else "marked"
    elif word.islower():
        word_class = "lower"
    elif word.isupper():
        word_class = "upper"
    else:
        word_class = "title" if word.istitle() else "letters"
    return Shapes(f"={masked}", prefix, f"{min(len(word), _MAX_SHAPE_LENGTH)}:{word_class}", f":{word_class}")


def list_bigrams(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[start : start + 2] for start in range(len(word) + 1)]


@dataclass(frozen=True)
class IdentifierClassifier:
    """Classifies a token by the most specific of its shapes that was tested.

    Where identifiers and words share a general shape, as `9f3ac07` and `covid19` do, naive Bayes on bigrams decides.
    """

    shapes: dict[str, bool] = field(default_factory=dict)
    """Whether each tested shape is that of identifiers."""
    log_odds: dict[str, float] = field(default_factory=dict)
    """The log odds that each character bigram comes from an identifier. The key "" holds the default."""

    @classmethod
    def fit(cls, shapes: dict[str, bool], identifiers: Iterable[str], words: Iterable[str]) -> Self:
        """Estimate `log_odds` from examples, unless there are too few. Exact shapes need none."""
        exact = cls({shape: label for shape, label in shapes.items() if shape.startswith(_EXACT_MARKERS)})
        identifiers = list(filterfalse(exact.is_identifier, identifiers))
        # Tokens of the same length as fixed-length identifiers may be identifiers whose own shape was inconclusive.
        lengths = {int(shape.split(":")[0]) for shape, label in shapes.items() if label and shape[0].isdigit()}
        words = [word for word in words if len(word) not in lengths]
        if min(len(identifiers), len(words)) < ID_MIN_SHAPE_WORDS:
            return cls(shapes)
        in_identifiers, in_words = (Counter(chain(*map(list_bigrams, texts))) for texts in (identifiers, words))
        prior = math.log(in_words.total() / in_identifiers.total())
        bigrams = in_identifiers | in_words
        odds = {pair: prior + math.log((in_identifiers[pair] + 0.5) / (in_words[pair] + 0.5)) for pair in bigrams}
        return cls(shapes, odds | {"": 0.0})

    def merge(self, update: Self, keys: Sequence[Any], old_key_count: int) -> Self:
        """Add the shapes detected in an `update`, which has extended the vocabulary from `old_key_count` to `keys`."""
        if not any(label and not self.shapes.get(shape) for shape, label in update.shapes.items()):
            return self
        texts = [key for key in keys if isinstance(key, str)]
        old_keys = {key for key in keys[:old_key_count] if isinstance(key, str)}
        identifiers = {key for key in texts if (self if key in old_keys else update).is_identifier(key)}
        # An update that lacks prose must not relabel a whole character class of the earlier words.
        class_counts = Counter(compute_shapes(word).character_class for word in old_keys - identifiers)
        shapes = self.shapes | {
            shape: label
            for shape, label in update.shapes.items()
            if not self.shapes.get(shape) and class_counts[shape] < ID_MIN_SHAPE_WORDS
        }
        identifiers = set(filter(type(self)(shapes).is_identifier, identifiers))
        return self.fit(shapes, identifiers, set(texts) - identifiers).restrict_text(texts)

    @cached_property
    def _has_alphabetic_shape(self) -> bool:
        """Whether an identifier may consist of letters alone. Otherwise most words need no further test."""
        shapes = compress(self.shapes, self.shapes.values())
        return any(
            shape.rpartition(":")[2].lstrip("=").isalpha() and not shape.endswith(_CODE_CLASSES) for shape in shapes
        )

    def is_identifier(self, word: str) -> bool:
        if word.isalpha() and not self._has_alphabetic_shape:
            return False
        masked, prefix, sized, word_class = compute_shapes(word)
        if (label := self.shapes.get(masked, self.shapes.get(prefix))) is not None:
            return label
        if not self.shapes.get(sized, self.shapes.get(word_class, False)):
            return False
        default = self.log_odds.get("", 0.0)
        return sum(self.log_odds.get(bigram, default) for bigram in list_bigrams(word)) >= 0

    def restrict_text(self, words: Sequence[Any]) -> Self:
        """Keep only the shapes and bigrams of `words`. The bigrams are sorted, so that their order spells no token."""
        if not self.shapes:
            return self
        texts = [word for word in words if isinstance(word, str)]
        shapes = set(chain.from_iterable(map(compute_shapes, texts)))
        bigrams = {"", *chain.from_iterable(map(list_bigrams, texts))} if self.log_odds else set()
        return replace(
            self,
            shapes={shape: label for shape, label in self.shapes.items() if shape in shapes},
            log_odds={bigram: self.log_odds[bigram] for bigram in sorted(bigrams.intersection(self.log_odds))},
        )

    def to_state(self) -> dict[str, Any]:
        return {"shapes": list(self.shapes.items()), "log_odds": list(self.log_odds.items())}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            {str(shape): bool(is_id) for shape, is_id in state["shapes"]},
            {str(bigram): float(odds) for bigram, odds in state["log_odds"]},
        )


NO_IDENTIFIERS = IdentifierClassifier()


def _compute_digest(word: str) -> str:
    return hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=16).hexdigest()


@dataclass(frozen=True)
class WholeWords:
    """The entries of `whole_words`. They need not be keys, so a file stores their digests and never their text."""

    words: frozenset[str] = frozenset()
    digests: frozenset[str] = frozenset()
    """The entries that were loaded from a file."""

    @classmethod
    def create(cls, entries: "Iterable[str] | WholeWords", preprocessor: Preprocessor | None) -> Self:
        """Validate `entries`, and add the form that `preprocessor` gives to each."""
        require_words("whole_words", entries)
        texts, digests = (entries.words, entries.digests) if isinstance(entries, WholeWords) else (entries, frozenset())
        words = {normalize_nfc(text) for text in texts if isinstance(text, str)}
        if preprocessor:
            for word in sorted(words):
                tokens = preprocessor(word)
                if len(tokens) > 1:
                    raise ValueError(
                        f"preprocessing would split {word!r:.80} of whole_words into {tokens!r:.80}: "
                        "remove it from whole_words, or pass lists of tokens with preprocess=False"
                    )
                words.update(tokens)
        return cls(frozenset(words), digests)

    def __bool__(self) -> bool:
        return bool(self.words or self.digests)

    def __contains__(self, word: str) -> bool:
        return word in self.words or (bool(self.digests) and _compute_digest(word) in self.digests)

    def restrict_entries(self, keys: Iterable[Any]) -> "WholeWords":
        """Keep only the entries that are among `keys`."""
        spellings = (normalize_nfc(key) for key in keys if isinstance(key, str))
        return WholeWords(frozenset(word for word in spellings if word in self))

    def list_digests(self) -> list[str]:
        return sorted(self.digests.union(map(_compute_digest, self.words)))
