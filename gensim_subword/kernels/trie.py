"""A hash index from 64-bit keys to rows, and a trie over code points that stores its edges in such an index."""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.jit import inline_function, low_optimization_kernel

ABSENT = ROOT = 0
"""Row 0 has no key. In a trie it is the root, which is not the child of any node."""

CHARACTER_BITS = 21
_GOLDEN_RATIO = -0x61C8864680B583EB


class KeyIndex(NamedTuple):
    """`keys[row]` is a row's key, and `slots` an open-addressing table of rows that is at most half full.

    In a trie the rows are nodes, each after its parent, and a node's key is its parent and its character.
    """

    keys: np.ndarray
    slots: np.ndarray


@inline_function
def hash_key(key: int) -> int:
    key *= _GOLDEN_RATIO
    return key ^ ((key >> 32) & 0xFFFFFFFF)


@inline_function
def _find_slot(index: KeyIndex, key: int) -> np.uintp:
    mask = len(index.slots) - 1
    slot = np.uintp((key * _GOLDEN_RATIO >> 32) & mask)
    # One branch tests "occupied by another key". A separate one for an empty slot would often be mispredicted.
    while index.slots[slot] * (index.keys[np.uintp(index.slots[slot])] != key):
        slot = (slot + np.uintp(1)) & np.uintp(mask)
    return slot


@inline_function
def find_row(index: KeyIndex, key: int) -> int:
    return index.slots[_find_slot(index, key)]


@inline_function
def _make_edge_key(node: int, character: int) -> int:
    return (np.int64(node) << CHARACTER_BITS) | np.int64(character)  # type: ignore[return-value]


@inline_function
def find_child(trie: KeyIndex, node: int, character: int) -> int:
    return find_row(trie, _make_edge_key(node, character))


def _allocate_index(keys: np.ndarray, slots_per_key: int) -> KeyIndex:
    return KeyIndex(keys, np.zeros(1 << (slots_per_key * len(keys) - 1).bit_length(), np.int32))


def build_key_index(keys: np.ndarray, slots_per_key: int) -> KeyIndex:
    """Index `keys[1:]`. `slots_per_key` must be at least 2, and a higher value reduces collisions."""
    index = _allocate_index(keys, slots_per_key)
    _fill_slots(index)
    return index


@low_optimization_kernel
def _fill_slots(index: KeyIndex) -> None:
    for row in range(1, len(index.keys)):
        index.slots[_find_slot(index, index.keys[row])] = row


def build_trie(characters: np.ndarray, lengths: np.ndarray) -> tuple[KeyIndex, np.ndarray]:
    """Return the trie of the strings concatenated in `characters`, and the node that each character leads to."""
    trie, paths = _allocate_index(np.zeros(len(characters) + 1, np.int64), 2), np.empty(len(characters), np.int32)
    node_count = _insert_strings(trie, characters, lengths, paths)
    return build_key_index(trie.keys[:node_count].copy(), 2), paths


@low_optimization_kernel
def _insert_strings(trie: KeyIndex, characters: np.ndarray, lengths: np.ndarray, paths: np.ndarray) -> int:
    nodes, start = 1, 0
    for length in lengths:
        node = ROOT
        for offset in range(start, start + length):
            key = _make_edge_key(node, characters[offset])
            slot = _find_slot(trie, key)
            if trie.slots[slot] == ABSENT:
                trie.slots[slot], trie.keys[nodes] = nodes, key
                nodes += 1
            node = paths[offset] = trie.slots[slot]
        start += length
    return nodes
