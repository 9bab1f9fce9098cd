"""Batches of strings, and `PackedStrings`, which holds a corpus's distinct tokens without an object for each.

A corpus has several times as many distinct tokens as its vocabulary has words. A Python loop over them takes as long as
a kernel that segments them, and holds the GIL. The functions here accept any sequence, and skip that loop if they can.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, Self

import numpy as np

from gensim_subword._util.arrays import compute_offsets, gather_ragged

_STRINGS_PER_BATCH = 2**14


def to_utf8(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)


def from_utf8(text: np.ndarray) -> str:
    return str(text.data, "utf-8", "surrogatepass")


def to_code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


@dataclass(eq=False)
class PackedStrings(Sequence[str]):
    """A sequence whose item `i` is the UTF-8 `text[offsets[i]:offsets[i + 1]]`, of `lengths[i]` characters."""

    text: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    is_known_nfc: bool = False
    """Caches a positive result of `normalize_nfc_batch`, which subsequences inherit."""

    @classmethod
    def from_utf8(cls, text: np.ndarray, offsets: np.ndarray) -> Self:
        """Raise UnicodeDecodeError if a string is not valid UTF-8."""
        lengths = np.empty(len(offsets) - 1, np.int64)
        for first in range(0, len(lengths), _STRINGS_PER_BATCH):
            bounds = offsets[first : first + _STRINGS_PER_BATCH + 1]
            batch, bounds = text[bounds[0] : bounds[-1]], bounds - bounds[0]
            np.insert(batch, bounds[1:], 0).tobytes().decode()  # The separators keep a character from spanning two.
            continuation_bytes = np.flatnonzero(batch & 0xC0 == 0x80)
            lengths[first : first + _STRINGS_PER_BATCH] = np.diff(bounds - continuation_bytes.searchsorted(bounds))
        return cls(text, offsets, lengths)

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> Self:
        text, lengths = to_utf8("".join(strings)), get_string_lengths(strings)
        offsets = compute_offsets(lengths)
        # Subtracting the earlier continuation bytes from one's offset gives the 1-based index of its character.
        continuation_bytes = np.flatnonzero(text & 0xC0 == 0x80)
        offsets += (continuation_bytes - np.arange(len(continuation_bytes))).searchsorted(offsets, "right")
        return cls(text, offsets, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        selected = range(len(self))[index]
        if isinstance(selected, int):
            return from_utf8(self.text[self.offsets[selected] : self.offsets[selected + 1]])
        if selected.step != 1:
            return list(self)[index]
        offsets = self.offsets[selected.start : selected.start + len(selected) + 1]
        text = self.text[offsets[0] : offsets[-1]]
        return PackedStrings(text, offsets - offsets[0], self.lengths[index], self.is_known_nfc)

    def __iter__(self) -> Iterator[str]:
        def decode_batch(first: int) -> Iterator[str]:
            batch = self[first : first + _STRINGS_PER_BATCH]
            bounds = compute_offsets(batch.lengths).tolist()
            return map(join_strings(batch).__getitem__, map(slice, bounds, bounds[1:]))

        return chain.from_iterable(map(decode_batch, range(0, len(self), _STRINGS_PER_BATCH)))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, PackedStrings):
            return np.array_equal(self.offsets, other.offsets) and np.array_equal(self.text, other.text)
        return isinstance(other, list) and len(self) == len(other) and list(self) == other


def pack_tokens(tokens: Sequence[Any]) -> Sequence[Any]:
    """Return `tokens` as `PackedStrings` if they are all of the type `str`, and otherwise unchanged."""
    if isinstance(tokens, PackedStrings) or not are_all_strings(tokens):
        return tokens
    return PackedStrings.from_strings(tokens)


def are_all_strings(tokens: Sequence[Any]) -> bool:
    return isinstance(tokens, PackedStrings) or set(map(type, tokens)) <= {str}


def join_strings(strings: Sequence[str]) -> str:
    return from_utf8(strings.text) if isinstance(strings, PackedStrings) else "".join(strings)


def get_string_lengths(strings: Sequence[str]) -> np.ndarray:
    if isinstance(strings, PackedStrings):
        return strings.lengths
    return np.fromiter(map(len, strings), np.int64, len(strings))


def encode_code_points(strings: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated code points of `strings`, and the length of each."""
    return to_code_points(join_strings(strings)), get_string_lengths(strings)


def take_tokens(tokens: Sequence[Any], selection: np.ndarray) -> Sequence[Any]:
    """Return the tokens that a mask, or an array of ascending and distinct indices, selects."""
    mask = np.zeros(len(tokens), bool)
    mask[selection] = True
    if mask.all():
        return tokens
    if not isinstance(tokens, PackedStrings):
        return list(compress(tokens, mask.data))
    byte_counts = np.diff(tokens.offsets)
    text = tokens.text[np.repeat(mask, byte_counts)]
    return PackedStrings(text, compute_offsets(byte_counts[mask]), tokens.lengths[mask], tokens.is_known_nfc)


def reorder_tokens(tokens: Sequence[Any], indices: np.ndarray) -> Sequence[Any]:
    """Return the tokens at `indices`, in that order. For ascending indices, `take_tokens` is faster."""
    if not isinstance(tokens, PackedStrings):
        return [tokens[index] for index in indices.tolist()]
    batches = np.split(indices, range(_STRINGS_PER_BATCH, len(indices), _STRINGS_PER_BATCH))
    text = np.concatenate([tokens.text[gather_ragged(tokens.offsets, batch)[1]] for batch in batches])
    offsets = compute_offsets(np.diff(tokens.offsets)[indices])
    return PackedStrings(text, offsets, tokens.lengths[indices], tokens.is_known_nfc)


def append_strings(tokens: Sequence[Any], strings: Sequence[str]) -> Sequence[Any]:
    """Return a new sequence of `tokens` followed by `strings`."""
    if not isinstance(tokens, PackedStrings):
        return [*tokens, *strings]
    added = PackedStrings.from_strings(strings)
    offsets = np.append(tokens.offsets, tokens.offsets[-1] + added.offsets[1:])
    return PackedStrings(np.append(tokens.text, added.text), offsets, np.append(tokens.lengths, added.lengths))
