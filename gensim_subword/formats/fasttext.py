"""Reads and writes fastText's `.bin` format, for unsupervised models.

    magic, version | arguments | dictionary sizes | dictionary entries | input matrix | output matrix

The input matrix has a row for each word, then one for each n-gram hash bucket. Files from 2016 lack the magic number,
the version, the count of pruned n-grams, and the quantization flag before each matrix.
"""

import re
import struct
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from gensim_subword._util import files
from gensim_subword._util.files import PathLike
from gensim_subword._util.progress import ProgressBar, create_progress_bar
from gensim_subword._util.threads import map_in_threads
from gensim_subword.config import MAX_VECTOR_SIZE, require_integer
from gensim_subword.formats.schema import ModelFileError
from gensim_subword.formats.validation import require
from gensim_subword.kernels.rows import allocate_padded
from gensim_subword.segmenters.hashed import HashedSegmenter

CBOW, SKIP_GRAM, SUPERVISED = 1, 2, 3
NEGATIVE_SAMPLING = 2

_MAGIC, _VERSION, _NOT_PRUNED = struct.pack("<i", 793712314), 12, -1
_ARGS, _SIZES, _SHAPE = struct.Struct("<12id"), struct.Struct("<3iq"), struct.Struct("<2q")
_INT32, _INT64 = struct.Struct("<i"), struct.Struct("<q")
_ENTRY_FIELDS = np.dtype([("terminator", "u1"), ("count", "<i8"), ("is_label", "u1")])
_ENTRY = re.compile(rb"([^\0]*+)(\0.{9})", re.DOTALL)
_BLOCK_BYTES, _MATRIX_BLOCK_BYTES = 2**20, 2**23
_MAX_ENTRY_BYTES = 2**24
_MAX_UNMAPPED_OUTPUT_BYTES = 2**28
_MAX_COMPRESSION_RATIO = 1000


class FastTextArgs(NamedTuple):
    """The training arguments in file order, with fastText's names and defaults."""

    dim: int = 100
    ws: int = 5
    epoch: int = 5
    min_count: int = 5
    neg: int = 5
    word_ngrams: int = 1
    loss: int = NEGATIVE_SAMPLING
    model: int = SKIP_GRAM
    bucket: int = 2_000_000
    minn: int = 3
    maxn: int = 6
    lr_update_rate: int = 100
    t: float = 1e-4

    def create_segmenter(self) -> HashedSegmenter:
        return HashedSegmenter(self.minn, self.maxn, self.bucket)

    def to_model_arguments(self) -> dict[str, Any]:
        """Return the `SubwordWord2Vec` arguments that continue training as fastText would."""
        return {
            "sg": int(self.model == SKIP_GRAM),
            "window": max(self.ws, 1),
            "negative": max(self.neg, 1),
            "min_count": self.min_count,
            # From 1 upward, fastText's threshold disables subsampling, while gensim would read it as a word count.
            "sample": self.t if self.t < 1 else 0,
            "ns_exponent": 0.5,  # fastText has no option for it.
        }


class Dictionary(NamedTuple):
    encoded_words: list[bytes]
    counts: np.ndarray
    token_count: int
    label_count: int = 0
    """The number of trailing entries that are labels, which `__label__x` is even in unsupervised text."""


class FastTextFile(NamedTuple):
    args: FastTextArgs
    version: int
    dictionary: Dictionary
    inputs: np.ndarray
    """The input matrix in the order that the kernels use: padded rows, buckets first."""
    outputs: np.ndarray | None


def is_fasttext(first_bytes: bytes) -> bool:
    """Recognize a fastText model by its first 64 bytes."""
    if first_bytes.startswith(_MAGIC):
        return True
    args = FastTextArgs(*_ARGS.unpack_from(first_bytes.ljust(_ARGS.size, b"\0")))
    return 0 < args.dim <= MAX_VECTOR_SIZE and 1 <= args.loss <= 4 and CBOW <= args.model <= SUPERVISED


class _Reader:
    """Reads sequentially with a pushback buffer, so that the file need not be seekable."""

    def __init__(self, file: IO[bytes], bar: ProgressBar) -> None:
        self._file, self._bar, self._lookahead, self.position = file, bar, b"", 0

    def read(self, size: int) -> bytes:
        data, self._lookahead = self._lookahead[:size], self._lookahead[size:]
        data += self._file.read(size - len(data))
        self.position += len(data)
        self._bar.update(len(data))
        return data

    def unread(self, data: bytes) -> None:
        self._lookahead, self.position = data + self._lookahead, self.position - len(data)
        self._bar.update(-len(data))

    def read_exactly(self, size: int) -> bytes:
        require(len(data := self.read(size)) == size, "it is truncated")
        return data

    def unpack(self, layout: struct.Struct) -> tuple[Any, ...]:
        return layout.unpack(self.read_exactly(layout.size))

    def read_entries(self, count: int) -> tuple[list[bytes], np.ndarray]:
        encoded_words: list[bytes] = []
        records, remainder = [], b""
        while len(encoded_words) < count:
            require(block := self.read(_BLOCK_BYTES), "it is truncated")
            require(len(remainder) < _MAX_ENTRY_BYTES, "its dictionary is damaged")
            # `finditer` would take quadratic time on an incomplete entry.
            data, offset = remainder + block, 0
            while len(encoded_words) < count and (entry := _ENTRY.match(data, offset)):
                encoded_words.append(entry[1])
                records.append(entry[2])
                offset = entry.end()
            remainder = data[offset:]
        self.unread(remainder)
        fields = np.frombuffer(b"".join(records), _ENTRY_FIELDS)
        require((fields["is_label"] <= 1).all() and (fields["count"] >= 0).all(), "its dictionary is damaged")
        return encoded_words, fields["count"].astype(np.int64)

    def check_matrix_shape(self, rows: int, columns: int) -> None:
        shape = self.unpack(_SHAPE)
        require(shape == (rows, columns), f"it has a matrix of shape {shape}, but its header implies {(rows, columns)}")

    def read_rows(self, count: int, columns: int, out: np.ndarray | None = None) -> None:
        """Read `count` rows into `out`, discarding any beyond its length. Threads share the cost of page faults."""
        block_rows, lock = max(_MATRIX_BLOCK_BYTES // (4 * columns), 1), threading.Lock()
        starts = iter(blocks := range(0, count, block_rows))

        def read_next(_: int) -> None:
            with lock:
                start = next(starts)
                data = self.read_exactly(4 * columns * min(block_rows, count - start))
            if out is not None and start < len(out):
                rows = np.frombuffer(data, "<f4").reshape(-1, columns)[: len(out) - start]
                require(np.isfinite(rows).all(), "it holds NaN or infinity")
                out[start : start + block_rows, :columns] = rows

        map_in_threads(read_next, blocks, workers=None)


@contextmanager
def _translate_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except files.DamagedFileError as error:
        raise ModelFileError(str(error)) from error
    except (ValueError, MemoryError) as error:
        raise ModelFileError(f"cannot load {path} as a fastText model: {error}") from error


def read_model(path: PathLike, limit: int | None = None) -> FastTextFile:
    """Read the first `limit` words and all buckets. The output matrix is omitted if any word is."""
    limit = None if limit is None else require_integer("limit", limit, 1)
    local = files.get_local_path(path)
    size = local.stat().st_size if local and local.is_file() else None
    exact_size = None if files.is_compressed(path) else size  # Of the decompressed stream, if known.
    with (
        _translate_errors(path),
        files.open_input(path) as file,
        create_progress_bar("reading", exact_size, "B") as bar,
    ):
        reader = _Reader(file, bar)
        version, args = _read_args(reader)
        entry_count, word_count, label_count, token_count = reader.unpack(_SIZES)
        pruned = reader.unpack(_INT64)[0] if version else _NOT_PRUNED
        require(pruned < 0, "it is quantized; only full models (.bin) can be read")
        require(0 < word_count <= entry_count and word_count + label_count == entry_count, "its sizes are invalid")
        require(word_count + args.bucket < 2**31, "it states more rows than fastText allows")
        output_bytes = 4 * args.dim * word_count
        matrix_bytes = 2 * output_bytes + 4 * args.dim * args.bucket
        if size is not None:
            max_bytes = size if exact_size else size * _MAX_COMPRESSION_RATIO + 2**30
            require(matrix_bytes <= max_bytes, f"it is truncated or damaged: its header states {matrix_bytes:,} bytes")
        encoded_words, counts = reader.read_entries(entry_count)
        require(not version or reader.read_exactly(1) == b"\0", "it is quantized; only full models (.bin) can be read")
        reader.check_matrix_shape(word_count + args.bucket, args.dim)
        end = reader.position + matrix_bytes + _SHAPE.size + bool(version)
        require(exact_size is None or end <= exact_size, "it is truncated")
        kept_count = min(limit or word_count, word_count)
        inputs = allocate_padded(args.bucket + kept_count, args.dim)
        outputs: np.ndarray | None = None
        reader.read_rows(word_count, args.dim, inputs[args.bucket :])
        reader.read_rows(args.bucket, args.dim, inputs[: args.bucket])
        if version:
            reader.read_exactly(1)  # The `qout` flag, which fastText ignores unless the input is quantized.
        reader.check_matrix_shape(word_count, args.dim)
        if kept_count < word_count:
            encoded_words, counts, label_count = encoded_words[:kept_count], counts[:kept_count], 0
            reader.read_rows(0 if exact_size else word_count, args.dim)  # Detect a truncated stream.
        elif exact_size and output_bytes > _MAX_UNMAPPED_OUTPUT_BYTES:  # Lookups never read it.
            outputs = np.memmap(local or path, "<f4", "r", reader.position, (word_count, args.dim))
        else:
            reader.read_rows(word_count, args.dim, outputs := np.empty((word_count, args.dim), np.float32))
    return FastTextFile(args, version, Dictionary(encoded_words, counts, token_count, label_count), inputs, outputs)


def _read_args(reader: _Reader) -> tuple[int, FastTextArgs]:
    """Return the format version, which is 0 for a file without one, and the arguments."""
    first_bytes = reader.read(64)
    require(is_fasttext(first_bytes), "its header is unknown. Use load_word2vec_format for a word2vec .bin or a .vec")
    reader.unread(first_bytes.removeprefix(_MAGIC))
    version = reader.unpack(_INT32)[0] if first_bytes.startswith(_MAGIC) else 0
    require(version <= _VERSION, f"it has format version {version}, and only those up to {_VERSION} are known")
    args = FastTextArgs(*reader.unpack(_ARGS))
    # floret inserts two integers, `mode` and `hashCount`, so `t` then reads as a float made of two small integers.
    is_floret = args.lr_update_rate in (1, 2) and 0 < args.t < 1e-200
    require(not is_floret, "it was saved by floret, whose .bin differs from fastText's. Use its .vec file instead")
    require(args.model != SUPERVISED, "it is a supervised or quantized classifier, not a model of word vectors")
    require(args.model in (CBOW, SKIP_GRAM), "its arguments are damaged")
    require_integer("dim", args.dim, 1, MAX_VECTOR_SIZE)
    args.create_segmenter()  # Validates minn, maxn and bucket.
    return version, args


def write_model(
    path: PathLike,
    args: FastTextArgs,
    version: int,
    dictionary: Dictionary,
    inputs: Iterable[np.ndarray],
    outputs: Iterable[np.ndarray],
) -> None:
    """Write a model whose matrices `inputs` and `outputs` are given as blocks of rows, in file order."""
    encoded_words, counts, token_count, label_count = dictionary
    word_count, records = len(encoded_words) - label_count, np.zeros(len(encoded_words), _ENTRY_FIELDS)
    records["count"], records["is_label"][word_count:] = counts, 1
    with files.open_atomic(path) as file, create_progress_bar("writing", 2 * word_count + args.bucket, " rows") as bar:
        file.write(_MAGIC + _INT32.pack(version or _VERSION) + _ARGS.pack(*args))
        file.write(_SIZES.pack(len(encoded_words), word_count, label_count, token_count) + _INT64.pack(_NOT_PRUNED))
        file.write(b"".join(map(bytes.__add__, encoded_words, records.view(f"V{records.itemsize}").tolist())))
        for rows, blocks in ((word_count + args.bucket, inputs), (word_count, outputs)):
            file.write(b"\0" + _SHAPE.pack(rows, args.dim))
            for block in blocks:
                file.write(block.astype("<f4", copy=False).tobytes())
                bar.update(len(block))
