"""Validation, encoding and preprocessing of each kind of corpus: text files, table columns and iterables.

A type is a distinct token. A pipe is read from a temporary copy, which `spool_pipe` returns in its place; any other
path, including such a copy, passes through unchanged.
"""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gensim.models.word2vec import MAX_WORDS_IN_BATCH, LineSentence, PathLineSentences, Text8Corpus

from gensim_subword._util.arrays import compute_offsets, gather_ragged
from gensim_subword._util.files import PathLike
from gensim_subword._util.progress import track_phase
from gensim_subword._util.strings import pack_tokens
from gensim_subword._util.text_files import read_lines
from gensim_subword._util.threads import WORDS_PER_BATCH
from gensim_subword.corpus.encoding import (
    EncodedCorpus,
    Sentences,
    create_type_index,
    encode_blocks,
    encode_files,
    encode_sentences,
    to_token_list,
)
from gensim_subword.corpus.phrases import join_corpus_phrases
from gensim_subword.corpus.pipes import is_pipe, spool_pipe
from gensim_subword.corpus.tables import Batch, Column, read_table, reject_table
from gensim_subword.corpus.unsplit_text import reject_unsplit_text
from gensim_subword.kernels.windows import SENTENCE_END
from gensim_subword.preprocessor import Preprocessor, have_same_options

_IDS_PER_REMAP = 2**18


def _preprocess_token(token: Hashable, preprocessor: Preprocessor) -> Sequence[Hashable]:
    return preprocessor.split_words(token) if isinstance(token, str) else (token,)


def _preprocess_corpus(raw: EncodedCorpus, preprocessor: Preprocessor | None, drop_empty: bool) -> EncodedCorpus:
    """Apply as much of `preprocessor` as `raw` still needs. `drop_empty` removes sentences left without words."""
    if preprocessor is None:
        return raw
    if raw.preprocessor is None:
        raw = _split_types(raw, replace(preprocessor, phrase_table=None), drop_empty)
    elif not have_same_options(raw.preprocessor, preprocessor):
        raise ValueError(f"the corpus was read with {raw.preprocessor}, but the model uses {preprocessor}")
    elif raw.preprocessor.version != preprocessor.version and raw.read_again:
        return raw.read_again(preprocessor)
    return join_corpus_phrases(raw, preprocessor)


def _split_types(raw: EncodedCorpus, preprocessor: Preprocessor, drop_empty: bool) -> EncodedCorpus:
    """Split each type into words once, and then remap the ids in bulk."""
    type_index = create_type_index()
    # A ragged array of the new ids of each raw type. Its first entry maps SENTENCE_END to itself.
    new_ids, lengths = [SENTENCE_END], [1]
    with track_phase("preprocessing the types", len(raw.types), " types") as progress:
        for token in raw.types:
            words = _preprocess_token(token, preprocessor)
            new_ids += map(type_index.__getitem__, words)
            lengths.append(len(words))
            if len(lengths) % WORDS_PER_BATCH == 0:
                progress.advance(WORDS_PER_BATCH)
    replacements, offsets = np.array(new_ids, np.int32), compute_offsets(lengths)
    corpus = EncodedCorpus()
    last_id = SENTENCE_END
    with track_phase("preprocessing the text", raw.length, " words") as progress:
        for start in range(0, raw.length, _IDS_PER_REMAP):
            raw_ids = raw.get_token_ids()[start : start + _IDS_PER_REMAP].astype(np.int64)
            _, indices = gather_ragged(offsets, raw_ids - SENTENCE_END)
            ids = replacements[indices]
            if drop_empty and len(ids):
                previous_ids = np.append(last_id, ids[:-1])
                last_id = ids[-1]
                ids = ids[(ids != SENTENCE_END) | (previous_ids != SENTENCE_END)]
            corpus.append(ids, len(type_index))
            progress.advance(len(raw_ids))
    corpus.types = pack_tokens(list(type_index))
    corpus.preprocessor = preprocessor
    return corpus


def encode_text_files(
    paths: Sequence[PathLike],
    preprocessor: Preprocessor | None,
    start: int = 0,
    stop: int | None = None,
    workers: int = 1,
) -> EncodedCorpus:
    """Encode the bytes from `start` to `stop` of files or pipes with one sentence per line."""
    paths = list(map(spool_pipe, paths))
    for path in paths:
        reject_table(path)
    raw = encode_files(paths, start, stop, workers)
    reject_unsplit_text(raw, split_by="preprocessor" if preprocessor else "whitespace")
    return _preprocess_corpus(raw, preprocessor, drop_empty=True)


class _TokenListError(Exception):
    """A batch of a table is not UTF-8 text, because a cell holds a list of tokens or a lone surrogate."""


def _require_text(batch: Batch) -> bytes:
    if not isinstance(batch, bytes):
        raise _TokenListError
    return batch


def _split_batch(batch: Batch) -> Sentences:
    return map(str.split, batch.decode().split("\n")) if isinstance(batch, bytes) else batch


def encode_tables(
    paths: Sequence[PathLike], columns: list[Column], has_header: bool, preprocessor: Preprocessor | None, workers: int
) -> EncodedCorpus:
    """Encode `columns` of table files, with one sentence per row. Text uses the same fast tokenizer as text files."""

    def read_batches() -> Iterator[Batch]:
        return (batch for path in paths for batch in read_table(path, columns, has_header))

    try:
        raw = encode_blocks(map(_require_text, read_batches()), workers=workers)
    except _TokenListError:  # Start again, with the slower encoder.
        raw = encode_sentences(tokens for batch in read_batches() for tokens in _split_batch(batch) if tokens)
    reject_unsplit_text(raw, split_by="preprocessor" if preprocessor else "whitespace")
    return _preprocess_corpus(raw, preprocessor, drop_empty=True)


def encode_iterable(sentences: Sentences, preprocessor: Preprocessor | None) -> EncodedCorpus:
    """Encode lists of tokens or, with a `preprocessor`, also strings."""
    has_strings = False

    def split_string(sentence: Any) -> Any:
        nonlocal has_strings
        if not isinstance(sentence, str):
            return sentence
        has_strings = True
        return sentence.split()

    raw = encode_sentences(map(split_string, sentences) if preprocessor else sentences)
    reject_unsplit_text(raw, split_by="preprocessor" if has_strings else "user")
    return _preprocess_corpus(raw, preprocessor, drop_empty=False)


def get_line_corpus_paths(sentences: Any) -> list[PathLike] | None:
    """Return the files of a `LineSentence` or `PathLineSentences`, if reading them directly is equivalent."""
    if type(sentences) not in (LineSentence, PathLineSentences):
        return None
    if sentences.limit is not None or sentences.max_sentence_length != MAX_WORDS_IN_BATCH:
        return None
    if isinstance(sentences, PathLineSentences):
        return sentences.input_files
    return [sentences.source] if isinstance(sentences.source, str | os.PathLike) else None


def _check_corpus_file(path: Any) -> None:
    if not (isinstance(path, str | os.PathLike) and (os.path.isfile(path) or is_pipe(path))):
        raise TypeError(
            f"corpus_file must be the path of an existing file; got {path!r:.200}. "
            "For a directory, pass sentences=gensim_subword.preprocessing.read_corpus(directory)"
        )


def _check_sentences(sentences: Any, passes: int, preprocessor: Preprocessor | None) -> None:
    if isinstance(sentences, str | bytes | os.PathLike):
        raise TypeError(f"sentences must be lists of words, not {sentences!r:.80}: for a file name use corpus_file=...")
    if not isinstance(sentences, Iterable):
        raise TypeError(f"sentences must be an iterable of lists of words; got {sentences!r:.80}")
    if isinstance(sentences, Iterator) and passes > 1:
        raise TypeError(
            f"a one-shot iterator or generator cannot be read {passes} times: "
            "pass a list, or an object whose __iter__ starts again from the beginning"
        )
    if preprocessor and hasattr(sentences, "columns"):  # Iterating over a data frame yields its column names.
        raise TypeError("sentences must be one column of texts, not a table: select it, as in table['text']")


class CorpusSource:
    """A validated `sentences` or `corpus_file` argument, which the caller will read `passes` times."""

    def __init__(
        self, sentences: Sentences | None, corpus_file: PathLike | None, passes: int, preprocessor: Preprocessor | None
    ) -> None:
        if (sentences is None) == (corpus_file is None):
            raise TypeError("give either sentences (corpus_iterable) or corpus_file, but not both")
        if corpus_file is None:
            _check_sentences(sentences, passes, preprocessor)
        else:
            _check_corpus_file(corpus_file)
        paths = get_line_corpus_paths(sentences) if corpus_file is None else [corpus_file]
        self._paths = None if paths is None else list(map(spool_pipe, paths))
        self._sentences: Any = sentences
        self._preprocessor = preprocessor
        self._encoded: EncodedCorpus | None = None
        if isinstance(sentences, EncodedCorpus):
            self._encoded = _preprocess_corpus(sentences, preprocessor, drop_empty=True)

    def encode(self, workers: int) -> EncodedCorpus:
        """Encode one pass. Lists and files are cached; other iterables may yield different data in each pass."""
        if self._encoded is not None:
            return self._encoded
        if self._paths is None:
            encoded = encode_iterable(self._sentences, self._preprocessor)
        else:
            encoded = encode_text_files(self._paths, self._preprocessor, workers=workers)
        if self._paths or type(self._sentences) in (list, tuple, np.ndarray, LineSentence, Text8Corpus):
            self._encoded = encoded
        return encoded

    def join_phrases(self, corpus: EncodedCorpus, preprocessor: Preprocessor) -> EncodedCorpus:
        """Return the latest pass `corpus` with the phrases of `preprocessor`, which also applies to later passes."""
        corpus = join_corpus_phrases(corpus, preprocessor)
        self._preprocessor = preprocessor
        if self._encoded is not None:
            self._encoded = corpus
        return corpus

    def __iter__(self) -> Iterator[Sequence[Hashable]]:
        """Stream the preprocessed sentences, without building an index of all types."""
        preprocessor = self._preprocessor
        if self._encoded is not None:
            yield from self._encoded
        elif self._paths is not None:
            for path in self._paths:
                reject_table(path)
                yield from filter(None, map(preprocessor or str.split, read_lines(path)))
        elif preprocessor is None:
            yield from map(to_token_list, self._sentences)
        else:
            for sentence in self._sentences:
                tokens = [sentence] if isinstance(sentence, str) else to_token_list(sentence)
                words = [word for token in tokens for word in _preprocess_token(token, preprocessor)]
                yield preprocessor.join_phrases(words)
