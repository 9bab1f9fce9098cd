"""Whitespace tokenization of UTF-8 text into token ids, in blocks and on several threads.

Threads look up the tokens of one block each in a shared hash table. Tokens that the table lacks are then inserted in
block order, so ids follow the order of first occurrence for any number of threads.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np

from gensim_subword._util.files import PathLike, open_input
from gensim_subword._util.strings import PackedStrings
from gensim_subword._util.threads import map_in_threads
from gensim_subword.kernels.strings import (
    StringTable,
    create_empty_table,
    get_table_entries,
    grow_table,
)
from gensim_subword.kernels.tokenize import add_new_tokens, lookup_tokens
from gensim_subword.kernels.windows import SENTENCE_END

_BLOCK_BYTES = 2**20


class _BlockTokenizer:
    """The token ids of one block. Its buffers are reused for the next block, to avoid page faults."""

    def __init__(self) -> None:
        self._boundaries = np.empty(0, np.int64)
        self._id_buffer = np.empty(0, np.int32)

    def lookup_tokens(self, block: bytes, table: StringTable) -> None:
        if len(block) >= len(self._boundaries):
            capacity = len(block) + len(block) // 8 + 1
            self._boundaries = np.empty(capacity, np.int64)
            self._id_buffer = np.empty(capacity, np.int32)
        self._text = np.frombuffer(block, np.uint8)
        id_count = lookup_tokens(self._text, table, self._boundaries, self._id_buffer)
        self.ids = self._id_buffer[:id_count]

    def add_new_tokens(self, table: StringTable) -> StringTable:
        while not add_new_tokens(self._text, table, self._boundaries, self.ids):
            table = grow_table(table)
        return table


def read_blocks(path: PathLike, start: int, stop: int | None) -> Iterator[bytes]:
    """Yield the bytes from `start` to `stop` in blocks that end at whitespace; the last ends with a newline."""
    with open_input(path) as file:
        if start:
            file.seek(start)
        remaining = sys.maxsize if stop is None else stop - start
        partial_token = b""
        while chunk := file.read(min(max(_BLOCK_BYTES, len(partial_token)), remaining)):
            remaining -= len(chunk)
            text = partial_token + chunk
            end = max(map(text.rfind, (b" ", b"\n", b"\r", b"\t"))) + 1
            yield text[:end]
            partial_token = text[end:]
        yield partial_token + b"\n"


def tokenize_blocks(
    blocks: Iterator[bytes], workers: int, append_ids: Callable[[np.ndarray, int], None]
) -> PackedStrings:
    """Call `append_ids` with each block's token ids and the number of types so far. Return the types.

    SENTENCE_END follows each non-blank line.
    """
    table = create_empty_table()
    tokenizers = [_BlockTokenizer()]
    is_in_sentence = False

    def run_lookup(task: tuple[_BlockTokenizer, bytes]) -> None:
        tokenizer, block = task
        tokenizer.lookup_tokens(block, table)

    while tasks := list(zip(tokenizers, blocks, strict=False)):
        map_in_threads(run_lookup, tasks, len(tasks))
        for tokenizer, _ in tasks:
            table = tokenizer.add_new_tokens(table)
            ids = tokenizer.ids
            if len(ids) and ids[0] == SENTENCE_END and not is_in_sentence:
                ids = ids[1:]  # The block starts with a blank line.
            if len(ids):
                is_in_sentence = ids[-1] != SENTENCE_END
            append_ids(ids.copy(), int(table.size[0]))
        # Threads are added gradually, since most tokens of the first blocks are new, and one thread inserts those.
        tokenizers += [_BlockTokenizer() for _ in range(min(len(tokenizers), workers - len(tokenizers)))]
    text, offsets, _ = get_table_entries(table)
    return PackedStrings.from_utf8(text.copy(), offsets.copy())
