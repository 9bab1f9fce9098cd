"""Worker-side functions that encode a corpus into shards of token ids, count their words, and slice and join them."""

import itertools
import math
import os
import zlib
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gensim_subword._util.files import is_compressed, list_files
from gensim_subword._util.strings import take_tokens
from gensim_subword.corpus.encoding import EncodedCorpus, Sentences, create_type_index
from gensim_subword.corpus.phrases import join_phrase_ids
from gensim_subword.corpus.sources import encode_iterable, encode_text_files
from gensim_subword.distributed.schedule import split_range
from gensim_subword.kernels.windows import SENTENCE_END
from gensim_subword.preprocessor import Preprocessor

_MIN_SHARD_BYTES = 2**16
_MAX_SHARD_BYTES = 2**28
_READ_BYTES = 2**20
_BYTES_PER_TYPE = 80


class ShardSummary(NamedTuple):
    length: int
    sentence_count: int
    checksum: int


@dataclass
class Shard:
    """Token ids that index `types`, as plain data that Dask can move between workers and spill to disk."""

    types: Sequence[Hashable]
    ids: np.ndarray

    def __sizeof__(self) -> int:
        return self.ids.nbytes + _BYTES_PER_TYPE * len(self.types)


def find_spans(paths: Sequence[str], worker_count: int) -> list[tuple[str, int, int | None]]:
    """Return a (file, start, stop) byte range for each shard. Uncompressed files are split at line boundaries."""
    for path in itertools.filterfalse(os.path.exists, paths):
        raise FileNotFoundError(f"a worker finds no file or directory at {path}: all workers must see it at that path")
    files = [str(file) for path in paths for file in list_files(Path(path))]
    sizes = list(map(os.path.getsize, files))
    shard_bytes = min(max(-(-sum(sizes) // worker_count), _MIN_SHARD_BYTES), _MAX_SHARD_BYTES)
    spans: list[tuple[str, int, int | None]] = []
    for file, size in zip(files, sizes, strict=True):
        offsets = () if is_compressed(file) else range(shard_bytes, size, shard_bytes)
        starts = [_find_line_start(file, offset) for offset in offsets]
        cuts = sorted({0, *starts} - {size}) or [0]
        spans += [(file, start, stop) for start, stop in itertools.zip_longest(cuts, cuts[1:])]
    return spans


def _find_line_start(path: str, offset: int) -> int:
    """Return the position of the first line that starts at or after `offset`, or the size of the file."""
    with open(path, "rb") as file:
        file.seek(offset - 1)
        while (part := file.readline(_READ_BYTES)) and not part.endswith(b"\n"):
            pass
        return file.tell()


def _to_shard(corpus: EncodedCorpus) -> Shard:
    return Shard(corpus.types, np.array(corpus.get_token_ids()))


def encode_span(path: str, start: int, stop: int | None, preprocessor: Preprocessor | None) -> Shard:
    return _to_shard(encode_text_files([path], preprocessor, start, stop))


def encode_partition(sentences: Sentences, preprocessor: Preprocessor | None) -> Shard:
    return _to_shard(encode_iterable(sentences, preprocessor))


def join_shard_phrases(shard: Shard, preprocessor: Preprocessor) -> Shard:
    return _to_shard(join_phrase_ids(shard.types, shard.ids, preprocessor.phrase_table or frozenset()))


def summarize_shard(shard: Shard) -> ShardSummary:
    return ShardSummary(len(shard.ids), int(np.count_nonzero(shard.ids == SENTENCE_END)), zlib.crc32(shard.ids.data))


def _count_ids(ids: np.ndarray, type_count: int) -> np.ndarray:
    return np.bincount(ids - SENTENCE_END, minlength=type_count + 1)[1:]


def count_words(shard: Shard) -> Counter[Hashable]:
    return Counter(dict(zip(shard.types, _count_ids(shard.ids, len(shard.types)).tolist(), strict=True)))


def add_counts(*parts: Counter[Hashable]) -> Counter[Hashable]:
    """Sum the counts in order of first occurrence, so that the vocabulary breaks ties as on one machine."""
    total: Counter[Hashable] = Counter()
    for part in parts:
        total.update(part)
    return total


def slice_shard(shard: Shard, checksum: int, spans: np.ndarray) -> Shard:
    """Concatenate the (start, stop) `spans` of `shard`, which must still match `checksum` if Dask recomputed it."""
    if zlib.crc32(shard.ids.data) != checksum:
        raise RuntimeError(
            "the corpus changed during training: a shard that was lost with its worker had other text when read again"
        )
    return _drop_unused_types(shard.types, np.concatenate([shard.ids[start:stop] for start, stop in spans]))


def split_corpus(corpus: EncodedCorpus, worker_count: int) -> Iterator[Shard]:
    count = max(worker_count, math.ceil(4 * corpus.length / _MAX_SHARD_BYTES))
    return (
        _drop_unused_types(corpus.types, corpus.get_token_ids()[slice(*span)])
        for span in split_range(corpus.length, count)
    )


def _drop_unused_types(types: Sequence[Hashable], ids: np.ndarray) -> Shard:
    is_used = _count_ids(ids, len(types)) > 0
    return Shard(take_tokens(types, is_used), _remap_ids(ids, np.cumsum(is_used) - 1))


def _remap_ids(ids: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    return np.append(new_ids, SENTENCE_END).astype(np.int32)[ids]  # SENTENCE_END indexes the last entry.


def join_shards(shards: Sequence[Shard]) -> EncodedCorpus:
    corpus = EncodedCorpus()
    index = create_type_index()
    for shard in shards:
        new_ids = np.fromiter(map(index.__getitem__, shard.types), np.int32, len(shard.types))
        corpus.append(_remap_ids(shard.ids, new_ids), len(index))
    corpus.append(np.full(1, SENTENCE_END, np.int32), len(index))  # The last shard may be cut within a sentence.
    corpus.types = list(index)
    return corpus


def join_excerpt(*shards: Shard) -> tuple[Sequence[Hashable], np.ndarray]:
    joined = _to_shard(join_shards(shards))
    return joined.types, joined.ids
