"""Sentence and document vectors: means of the unit vectors of their words.

With smooth inverse frequency (SIF) weighting (Arora, Liang and Ma 2017), a word whose relative corpus frequency is p
has the weight a / (a + p), where a is SIF_SMOOTHING.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gensim_subword._util.arrays import compute_offsets, compute_row_norms, gather_ragged
from gensim_subword._util.strings import from_utf8
from gensim_subword.config import SIF_SMOOTHING
from gensim_subword.kernels.strings import create_empty_table, get_table_entries, grow_table
from gensim_subword.kernels.tokenize import add_new_tokens, lookup_tokens
from gensim_subword.kernels.windows import SENTENCE_END
from gensim_subword.vectors.lookup import gather_vectors, normalize_queries, normalize_word, normalize_words
from gensim_subword.vectors.store import VectorStore, estimate_counts, take_snapshot

_TEXTS_PER_BATCH = 10_000
_MAX_FLOAT32_SUM_LENGTH = 256
"""Longer documents are summed in float64, to limit the rounding error."""
_TEXT_SEPARATOR = b" \xff "
"""A token that is invalid in UTF-8. It precedes every text, so its token id is 0."""


class IndexedDocuments(NamedTuple):
    """Document `i` consists of the distinct `tokens` at the indices `token_ids[offsets[i]:offsets[i + 1]]`."""

    tokens: list[Any]
    token_ids: np.ndarray
    offsets: np.ndarray


def _require_documents(texts: Iterable[Any]) -> None:
    if isinstance(texts, str | bytes):
        raise TypeError(f"expected a list of documents, got the single text {texts!r:.80}")
    if hasattr(texts, "columns"):  # Iterating over a data frame yields its column names.
        raise TypeError("expected one column of documents, got a table: select it as 'text', not as ['text']")
    if getattr(texts, "shape", ())[1:] == (1,):
        raise TypeError("expected a flat list of documents, got a matrix with one column: use its ravel()")


def tokenize_documents(
    texts: Iterable[Any], split: Callable[[str], Sequence[Any]], start: int = 0
) -> Iterator[Sequence[Any]]:
    """Yield the tokens of each document, a string or a list of words. Errors number the documents from `start`."""
    _require_documents(texts)
    for index, text in enumerate(texts, start):
        if isinstance(text, str):
            yield split(text)
        elif isinstance(text, list):
            yield text
        elif isinstance(text, Iterable) and not isinstance(text, bytes | Mapping):
            yield list(text)
        else:
            raise TypeError(f"document {index} must be a string or a list of words; got {text!r:.80}")


def _index_token_lists(documents: Sequence[Sequence[Any]]) -> IndexedDocuments:
    token_to_id: dict[Any, int] = defaultdict(count().__next__)
    offsets = compute_offsets(list(map(len, documents)))
    token_ids = np.fromiter(map(token_to_id.__getitem__, chain.from_iterable(documents)), np.int64, offsets[-1])
    return IndexedDocuments(list(token_to_id), token_ids, offsets)


def _index_strings(texts: list[str]) -> IndexedDocuments:
    """Split `texts` at whitespace with the corpus kernels, which create one Python string per distinct token."""
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    text = np.frombuffer(_TEXT_SEPARATOR.join([b"", *encoded]), np.uint8)
    table = create_empty_table()
    edges, ids = np.empty(len(text) + 1, np.int64), np.empty(len(text) + 1, np.int32)
    ids = ids[: lookup_tokens(text, table, edges, ids)]
    while not add_new_tokens(text, table, edges, ids):
        table = grow_table(table)
    ids = ids[ids != SENTENCE_END]
    token_bytes, token_offsets, _ = get_table_entries(table)
    # Decode all tokens after the separator in one call, with a space after each.
    spaced = np.insert(token_bytes, token_offsets[1:], ord(" "))[token_offsets[1] + 1 :]
    tokens = from_utf8(spaced).split(" ")[:-1]
    offsets = np.append(np.flatnonzero(ids == 0), len(ids)) - np.arange(len(texts) + 1)
    return IndexedDocuments(tokens, ids[ids > 0] - 1, offsets)


def _index_documents(wv: VectorStore, texts: list[Any], start: int) -> IndexedDocuments:
    """Split strings and lists of tokens into words, as training does. In a list, a key is never split."""
    preprocessor = wv.subwords.vocabulary.preprocessor
    if not preprocessor and set(map(type, texts)) == {str}:
        return _index_strings(texts)
    documents = list(tokenize_documents(texts, preprocessor or str.split, start))
    if preprocessor:
        split_token = cache(lambda token: normalize_words(wv, [token]))
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                words = list(chain.from_iterable(map(split_token, documents[index])))
                documents[index] = preprocessor.join_phrases(words)
    return _index_token_lists(documents)


def compute_sif_weights(counts: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Return the weights of the indices `words`, given the `counts` of the whole vocabulary."""
    return 1 / (1 + counts[words] / (SIF_SMOOTHING * max(counts.sum(), 1)))


def _compute_means(wv: VectorStore, documents: IndexedDocuments, counts: np.ndarray | None) -> np.ndarray:
    """Return each document's mean, SIF-weighted if `counts` is given. It is zero if no word has a vector."""
    queries = normalize_queries(wv, documents.tokens, normalize_word)
    word_ids, offsets = documents.token_ids, documents.offsets
    if not queries.is_one_to_one:  # Some token must not get a vector.
        word_offsets, word_ids = gather_ragged(queries.offsets, word_ids)
        offsets = word_offsets[offsets]
    vectors, found = gather_vectors(wv, queries)
    weights = found.astype(np.float64)
    if counts is not None:
        is_known = queries.indices >= 0
        weights[is_known] *= compute_sif_weights(counts, queries.indices[is_known])
    matrix = sparse.csr_array((weights[word_ids], word_ids, offsets), shape=(len(offsets) - 1, len(vectors)))
    totals = matrix @ np.ones(len(vectors))
    norms = compute_row_norms(vectors)
    matrix.data /= np.where(norms, norms, 1)[word_ids] * np.repeat(np.where(totals, totals, 1), np.diff(offsets))
    if np.diff(offsets).max() <= _MAX_FLOAT32_SUM_LENGTH:
        matrix.data = matrix.data.astype(np.promote_types(vectors.dtype, np.float32))
    return (matrix @ vectors).astype(vectors.dtype, copy=False)


def encode_documents(wv: VectorStore, texts: Iterable[Any], weighted: bool) -> np.ndarray:
    _require_documents(texts)
    wv = take_snapshot(wv)
    counts = estimate_counts(wv) if weighted else None
    blocks: list[np.ndarray] = []
    remaining = iter(texts)
    while batch := list(islice(remaining, _TEXTS_PER_BATCH)):
        documents = _index_documents(wv, batch, len(blocks) * _TEXTS_PER_BATCH)
        blocks.append(_compute_means(wv, documents, counts))
    return blocks[0] if len(blocks) == 1 else np.concatenate([np.asarray(wv.vectors[:0]), *blocks])


def compute_sentence_vector(wv: VectorStore, sentence: Iterable[Any]) -> np.ndarray:
    if isinstance(sentence, str | bytes):
        raise TypeError(f"sentence must be a list of words, such as text.split(); got {sentence!r:.80}")
    words = list(sentence)
    if not words:
        raise ValueError("cannot compute the vector of a sentence without words")
    wv = take_snapshot(wv)
    return _compute_means(wv, _index_documents(wv, [words], 0), None)[0]
