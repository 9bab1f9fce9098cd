"""An open-addressing hash table of (UTF-8 string, kind) entries in flat arrays, for token types and piece names.

A kind is a byte that is part of the key: a piece's word boundary markers and tag (see `spans.py`). Entries are
numbered in insertion order. For pieces, an entry's index is its row in the subword matrix.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gensim_subword._util.strings import PackedStrings, pack_tokens
from gensim_subword.kernels.jit import inline_function, low_optimization_kernel, view_read_only
from gensim_subword.kernels.simd import prefetch

MISSING = -1
UNNAMED = 255
"""The kind of an entry that occupies an index but is never found, such as a residual row, which has no text."""
HASH_MULTIPLIER = 0x2545F4914F6CDD1D

_PREFIX, _METADATA = range(2)
_KIND_SHIFT, _LENGTH_SHIFT = 32, 40
_MAX_STORED_LENGTH = 2**22  # Lengths are clamped to fit above _LENGTH_SHIFT.
_PREFETCH_DISTANCE = 16
PREFETCH_STEPS = 32


class StringTable(NamedTuple):
    """Entry `i` is `text[offsets[i]:offsets[i + 1]]`. Only the first `size[0]` entries are in use."""

    text: np.ndarray
    offsets: np.ndarray
    kinds: np.ndarray
    size: np.ndarray  # An array of one element, so that kernels can change it.
    slots: np.ndarray
    """Each holds an entry's first eight bytes, length, kind and index + 1, so most searches read one cache line."""


def build_table(
    text: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, spare_entries: int = 0, spare_bytes: int = 0
) -> StringTable:
    """Build a table of the given entries, with capacity for `spare_entries` more of `spare_bytes` in total."""
    slots = np.zeros((_count_slots(kinds, spare_entries), 2), np.int64)
    entries = np.pad(text, (0, spare_bytes)), np.pad(offsets, (0, spare_entries)), np.pad(kinds, (0, spare_entries))
    table = StringTable(*entries, np.array([len(kinds)]), slots)
    if len(kinds):
        _index_entries(table, 0)
    return table


def _count_slots(kinds: np.ndarray, spare_entries: int = 0) -> int:
    """Return a power of two that keeps the load factor below one half."""
    return 1 << (2 * (int(np.count_nonzero(kinds != UNNAMED)) + spare_entries)).bit_length()


def extend_table(table: StringTable, text: np.ndarray, offsets: np.ndarray, kinds: np.ndarray) -> StringTable:
    """Return a new table with the given entries appended. None of them may be in `table` already."""
    old_text, old_offsets, old_kinds = get_table_entries(table)
    text, kinds = np.append(old_text, text), np.append(old_kinds, kinds)
    offsets = np.append(old_offsets, old_offsets[-1] + offsets[1:])
    if _count_slots(kinds) != len(table.slots):
        return build_table(text, offsets, kinds)
    extended = StringTable(text, offsets, kinds, np.array([len(kinds)]), table.slots.copy())
    _index_entries(extended, len(old_kinds))
    return extended


def create_empty_table() -> StringTable:
    return build_table(
        np.zeros(0, np.uint8), np.zeros(1, np.int64), np.zeros(0, np.uint8), spare_entries=4095, spare_bytes=2**15
    )


def get_table_entries(table: StringTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the text, offsets and kinds without their spare capacity."""
    size = table.size[0]
    return table.text[: table.offsets[size]], table.offsets[: size + 1], table.kinds[:size]


def find_single_characters(text: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a mask of the entries that are one character long."""
    lead_bytes = np.append(text, np.uint8(0))[offsets[:-1]]
    return np.diff(offsets) == 1 + np.digitize(lead_bytes, (0xC0, 0xE0, 0xF0))


def grow_table(table: StringTable) -> StringTable:
    """Return a table with the same entries and twice the capacity for whichever is exhausted: entries or text."""
    if table.size[0] < len(table.kinds):
        return table._replace(text=np.pad(table.text, (0, len(table.text) + 8)))
    return build_table(*get_table_entries(table), len(table.kinds) + 1, len(table.text))


@intrinsic
def _load_int64(_typing: Any, text: Any, offset: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(text, types.intp), lower


@inline_function
def _load_prefix(text: np.ndarray, start: int, end: int) -> int:
    """Return up to eight leading bytes of `text[start:end]` as a little-endian integer."""
    length = min(end - start, 8)
    if length > 0 and start + 8 <= len(text):
        return _load_int64(text, start) & np.int64(np.uint64(2**64 - 1) >> np.uint64(64 - 8 * length))
    prefix = 0
    for index in range(length):
        prefix |= np.int64(text[start + index]) << (8 * index)  # type: ignore[assignment]
    return prefix


@inline_function
def _hash_to_slot(table: StringTable, text: np.ndarray, start: int, end: int, prefix: int) -> int:
    """Return the first slot to probe. The kind is not hashed, so one search visits all kinds of a string."""
    hashed = (prefix ^ (prefix >> 29)) * HASH_MULTIPLIER
    for offset in range(start + 8, end, 8):
        hashed = (hashed ^ (hashed >> 32 & 0xFFFFFFFF) ^ _load_prefix(text, offset, end)) * HASH_MULTIPLIER
    return (hashed >> 32) & (len(table.slots) - 1)


@inline_function
def prefetch_string(table: StringTable, text: np.ndarray, start: int, end: int) -> None:
    """Prefetch the slot that a search for `text[start:end]` probes first."""
    prefetch(table.slots, _hash_to_slot(table, text, start, end, _load_prefix(text, start, end)) * table.slots.shape[1])


@inline_function
def prefetch_in_stages(
    table: StringTable, text: np.ndarray, start: int, end: int, stages: np.ndarray, step: int
) -> None:
    """Prefetch all that a search for `text[start:end]` reads, if it comes PREFETCH_STEPS consecutive `step`s later.

    A long string is compared with an entry's text, which takes three dependent reads: the slot, the offset and the
    text. So each call starts the first read for this string, and the other two for earlier ones. `stages` is a ring
    buffer of PREFETCH_STEPS elements that are initially zero.
    """
    mask = PREFETCH_STEPS - 1
    slot = _hash_to_slot(table, text, start, end, _load_prefix(text, start, end))
    prefetch(table.slots, slot * table.slots.shape[1])
    stages[np.uintp(step & mask)] = slot
    index = np.uintp((step - PREFETCH_STEPS // 2) & mask)
    metadata = table.slots[np.uintp(stages[index]), _METADATA]
    stages[index] = ((metadata & (2**_KIND_SHIFT - 1)) - 1) * (metadata >> _LENGTH_SHIFT > 8)
    prefetch(table.offsets, stages[index])
    prefetch(table.text, table.offsets[np.uintp(stages[np.uintp((step - 3 * PREFETCH_STEPS // 4) & mask)])])


@inline_function
def _matches_after_prefix(table: StringTable, entry: int, text: np.ndarray, start: int, end: int) -> bool:
    entry_start, entry_end = table.offsets[entry], table.offsets[entry + 1]
    if entry_end - entry_start != end - start:
        return False
    is_equal = True
    for offset in range(8, end - start, 8):
        is_equal &= _load_prefix(table.text, entry_start + offset, entry_end) == _load_prefix(text, start + offset, end)
    return is_equal


@inline_function
def search_table(table: StringTable, text: np.ndarray, start: int, end: int, kind: Any) -> tuple[int, int, int]:
    """Return the entry of `text[start:end]` with `kind`, its entry of the most similar kind, and the last slot probed.

    The second is a fallback for a piece that is known only with other markers or another tag. Either entry may be
    MISSING. If the first is, the slot is free.
    """
    prefix, length = _load_prefix(text, start, end), min(end - start, _MAX_STORED_LENGTH)
    slot = _hash_to_slot(table, text, start, end, prefix)
    similar_entry, min_difference = MISSING, UNNAMED + 1
    while True:
        metadata = table.slots[np.uintp(slot), _METADATA]
        if metadata == 0:
            return MISSING, similar_entry, slot
        entry = (metadata & (2**_KIND_SHIFT - 1)) - 1
        is_candidate = (table.slots[np.uintp(slot), _PREFIX] == prefix) & (metadata >> _LENGTH_SHIFT == length)
        if is_candidate and (length <= 8 or _matches_after_prefix(table, entry, text, start, end)):
            difference = ((metadata >> _KIND_SHIFT) & 0xFF) ^ kind
            if difference == 0:
                return entry, entry, slot
            if difference < min_difference:
                similar_entry, min_difference = entry, difference
        slot = (slot + 1) & (len(table.slots) - 1)


@inline_function
def _fill_slot(table: StringTable, slot: int, entry: int) -> None:
    start, end = table.offsets[entry], table.offsets[entry + 1]
    length, kind = min(end - start, _MAX_STORED_LENGTH), np.int64(table.kinds[entry])
    table.slots[slot, _PREFIX] = _load_prefix(table.text, start, end)
    table.slots[slot, _METADATA] = length << _LENGTH_SHIFT | kind << _KIND_SHIFT | entry + 1


@inline_function
def _append_entry(table: StringTable, slot: int, text: np.ndarray, start: int, end: int, kind: Any) -> int:
    entry = table.size[0]
    entry_start = table.offsets[entry]
    if entry == len(table.kinds) or entry_start + end - start > len(table.text):
        return MISSING
    for index in range(end - start):
        table.text[entry_start + index] = text[start + index]
    table.offsets[entry + 1] = entry_start + end - start
    table.kinds[entry] = kind
    table.size[0] = entry + 1
    _fill_slot(table, slot, entry)
    return entry


@inline_function
def find_or_add_entry(table: StringTable, text: np.ndarray, start: int, end: int, kind: Any) -> int:
    """Return the entry of `text[start:end]` with `kind`, or MISSING if it is new and the table is full."""
    entry, _, slot = search_table(table, text, start, end, kind)
    return _append_entry(table, slot, text, start, end, kind) if entry == MISSING else entry


def find_entries(table: StringTable, text: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, out: np.ndarray) -> None:
    """Write to `out[i]` the entry of `text[offsets[i]:offsets[i + 1]]` with `kinds[i]`, or MISSING."""
    _write_entries(table, view_read_only(text), offsets, kinds, False, out)


def find_tokens(indices: Mapping[Any, int], queries: Sequence[Any]) -> np.ndarray:
    """Return the value in `indices` of each of `queries`, or MISSING. Many packed queries are not decoded."""
    if isinstance(queries, PackedStrings) and len(queries) > len(indices):
        keys = pack_tokens(list(indices))
        if isinstance(keys, PackedStrings):
            table = build_table(keys.text, keys.offsets, np.zeros(len(keys), np.uint8))
            entries = np.empty(len(queries), np.int32)
            find_entries(table, queries.text, queries.offsets, np.zeros(len(queries), np.uint8), entries)
            return np.fromiter(chain(indices.values(), [MISSING]), np.int64)[entries]
    return np.fromiter(map(indices.get, queries, repeat(MISSING)), np.int64, len(queries))


def add_entries(table: StringTable, text: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, out: np.ndarray) -> bool:
    """Like `find_entries`, but add those that are missing. Return False if the table must grow first."""
    return _write_entries(table, view_read_only(text), offsets, kinds, True, out)


@low_optimization_kernel
def _write_entries(
    table: StringTable, text: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, adds_missing: bool, out: np.ndarray
) -> bool:
    for index in range(len(kinds)):
        lookahead = min(index + _PREFETCH_DISTANCE, len(kinds) - 1)
        prefetch_string(table, text, offsets[lookahead], offsets[lookahead + 1])
        start, end, kind = offsets[index], offsets[index + 1], np.int64(kinds[index])
        out[index], _, slot = search_table(table, text, start, end, kind)
        if adds_missing and out[index] == MISSING:
            out[index] = _append_entry(table, slot, text, start, end, kind)
            if out[index] == MISSING:
                return False
    return True


@low_optimization_kernel
def _index_entries(table: StringTable, first: int) -> None:
    """Fill the slots of the entries from `first` on."""
    for entry in range(first, table.size[0]):
        lookahead = min(entry + _PREFETCH_DISTANCE, table.size[0] - 1)
        prefetch_string(table, table.text, table.offsets[lookahead], table.offsets[lookahead + 1])
        if table.kinds[entry] != UNNAMED:
            start, end = table.offsets[entry], table.offsets[entry + 1]
            slot = _hash_to_slot(table, table.text, start, end, _load_prefix(table.text, start, end))
            while table.slots[slot, _METADATA]:
                slot = (slot + 1) & (len(table.slots) - 1)
            _fill_slot(table, slot, entry)
