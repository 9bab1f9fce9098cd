"""`EncodedCorpus`, a temporary file of int32 token ids, and the functions that build one from sentences or text.

A type is a distinct token. A token's id is the index of its type, in order of first occurrence.
"""

import itertools
import mmap
import os
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from gensim_subword._util.files import PathLike, is_compressed
from gensim_subword._util.progress import track_phase
from gensim_subword._util.strings import pack_tokens
from gensim_subword._util.text_files import check_utf8
from gensim_subword._util.threads import open_serial_executor
from gensim_subword.corpus.tokenization import read_blocks, tokenize_blocks
from gensim_subword.kernels.tokenize import count_tokens
from gensim_subword.kernels.windows import SENTENCE_END
from gensim_subword.preprocessor import Preprocessor

type Sentences = Iterable[Sequence[Hashable]]

_TOKENS_PER_BATCH = 2**14
_MAX_PLAIN_WORD_LENGTH = 20


class UntokenizedError(TypeError):
    """A sentence is a string instead of a list of tokens."""

    def __init__(self, sentence: str | bytes) -> None:
        super().__init__(
            "Each 'sentences' item should be a list of words (usually unicode strings). "
            f"Got the untokenized string {sentence[:60]!r}: split each sentence first, as in text.split(), "
            "or pass preprocess=True"
        )
        self.is_one_word = sentence.isascii() and sentence.isalpha() and len(sentence) <= _MAX_PLAIN_WORD_LENGTH


def compute_excerpt_spans(total: int, length: int) -> np.ndarray:
    """Return evenly spaced rows of (start, stop) that cover at most `length` of `total` ids."""
    if total <= length:
        return np.array([[0, total]])
    starts = np.linspace(0, total, length // _TOKENS_PER_BATCH, endpoint=False, dtype=np.int64)
    return starts[:, np.newaxis] + (0, _TOKENS_PER_BATCH)


class EncodedCorpus:
    """A corpus in which each token is replaced by its index in `types`, and SENTENCE_END follows each sentence.

    Models accept it as `sentences`, so several of them can share one pass over the text.
    """

    def __init__(self) -> None:
        self.types: Sequence[Hashable] = []
        self.preprocessor: Preprocessor | None = None  # The one that was applied to the tokens.
        self.unjoined: EncodedCorpus | None = None  # The corpus before its phrases were joined.
        self.read_again: Callable[[Preprocessor], EncodedCorpus] | None = None  # Set by `read_corpus`.
        self.length = 0  # The number of ids, including SENTENCE_END.
        self.sentence_count = 0
        self.longest_sentence = 0
        self._counts = np.zeros(0, np.int64)
        self._unfinished_sentence_length = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the ids instead of their temporary file, so that other processes can receive the corpus."""
        state = {name: getattr(self, name) for name in ("types", "preprocessor", "unjoined", "read_again")}
        return _create_corpus, (np.array(self.get_token_ids()), len(self.types)), state

    @property
    def word_count(self) -> int:
        return self.length - self.sentence_count

    @property
    def type_counts(self) -> np.ndarray:
        return self._counts[: len(self.types)]

    def get_counts(self) -> defaultdict[Any, int]:
        """Return the count of each type, in order of first occurrence."""
        return defaultdict(int, zip(self.types, self.type_counts.tolist(), strict=True))

    def get_token_ids(self) -> np.ndarray:
        """Return a new memory map of the ids, whose pages are released with the array."""
        if not self.length:  # An empty file cannot be mapped.
            return np.zeros(0, np.int32)
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), np.int32)

    def get_excerpt(self, length: int) -> tuple[Sequence[Hashable], np.ndarray]:
        """Return `types` and at most `length` ids, sampled from the whole corpus."""
        if self.length <= length:
            return self.types, self.get_token_ids()
        spans = compute_excerpt_spans(self.length, length)
        return self.types, np.concatenate([self.get_token_ids()[start:stop] for start, stop in spans])

    def __iter__(self) -> Iterator[list[Hashable]]:
        sentence: list[Hashable] = []
        types = list(self.types)
        for start in range(0, self.length, _TOKENS_PER_BATCH):
            for token_id in self.get_token_ids()[start : start + _TOKENS_PER_BATCH].tolist():
                if token_id == SENTENCE_END:
                    yield sentence
                    sentence = []
                else:
                    sentence.append(types[token_id])

    def append(self, ids: np.ndarray, type_count: int) -> None:
        """Append `ids`, which are below `type_count`, and update the counts."""
        if type_count > len(self._counts):
            self._counts = np.pad(self._counts, (0, 2 * type_count - len(self._counts)))
        sentence_count, longest_sentence, self._unfinished_sentence_length = count_tokens(
            ids, self._counts, self._unfinished_sentence_length
        )
        self.length += len(ids)
        self.sentence_count += sentence_count
        self.longest_sentence = max(self.longest_sentence, longest_sentence)
        try:
            self._file.write(ids.data)
            self._file.flush()
        except OSError as error:
            with suppress(OSError):  # Closing retries the write.
                self._file.close()
            advice = "the temporary directory needs 4 bytes per token; free some space, or set TMPDIR"
            raise OSError(error.errno, f"{error.strerror} ({advice})", tempfile.gettempdir()) from error


def _create_corpus(ids: np.ndarray, type_count: int) -> EncodedCorpus:
    corpus = EncodedCorpus()
    corpus.append(ids, type_count)
    return corpus


def create_type_index() -> defaultdict[Hashable, int]:
    """Create a mapping that assigns the next id to each new type."""
    return defaultdict(itertools.count().__next__)


def to_token_list(sentence: Any) -> list[Hashable]:
    if isinstance(sentence, str | bytes):
        raise UntokenizedError(sentence)
    if not hasattr(sentence, "__len__"):
        raise TypeError(f"each sentence must be a list of words; got {sentence!r:.80}: leave out missing values")
    return sentence.tolist() if isinstance(sentence, np.ndarray) else list(sentence)


def encode_sentences(sentences: Sentences) -> EncodedCorpus:
    corpus = EncodedCorpus()
    type_index = create_type_index()
    tokens: list[Hashable] = []
    sentence_ends: list[int] = []

    def flush_batch() -> None:
        try:
            ids = np.fromiter(map(type_index.__getitem__, tokens), np.int32, len(tokens))
        except TypeError as error:
            raise TypeError(f"each sentence must be a flat list of words, but one holds an {error}") from error
        corpus.append(np.insert(ids, sentence_ends, SENTENCE_END), len(type_index))
        tokens.clear()
        sentence_ends.clear()

    with track_phase("reading", None, " words") as progress:
        for sentence in sentences:
            tokens += sentence if type(sentence) is list else to_token_list(sentence)
            sentence_ends.append(len(tokens))
            if len(tokens) + len(sentence_ends) >= _TOKENS_PER_BATCH:
                progress.advance(len(tokens))
                flush_batch()
    flush_batch()
    corpus.types = pack_tokens([token.item() if isinstance(token, np.generic) else token for token in type_index])
    return corpus


def encode_blocks(blocks: Iterator[bytes], total_bytes: int | None = None, workers: int = 1) -> EncodedCorpus:
    """Encode blocks of UTF-8 text that end at whitespace. Each non-blank line is a sentence."""
    corpus = EncodedCorpus()
    with track_phase("reading", total_bytes, "B") as progress, open_serial_executor(workers) as submit:

        def track_block(block: bytes) -> bytes:
            progress.advance(len(block))
            return block

        corpus.types = tokenize_blocks(map(track_block, blocks), workers, partial(submit, corpus.append))
    return corpus


def encode_files(paths: Sequence[PathLike], start: int = 0, stop: int | None = None, workers: int = 1) -> EncodedCorpus:
    """Encode the bytes from `start` to `stop` of each text file."""
    total_bytes = None
    if all(os.path.isfile(path) and not is_compressed(path) for path in paths):
        total_bytes = sum((stop or os.path.getsize(path)) - start for path in paths)
    try:
        return encode_blocks(
            (block for path in paths for block in read_blocks(path, start, stop)), total_bytes, workers
        )
    except UnicodeDecodeError:
        for path in paths:
            check_utf8(path)
        raise
