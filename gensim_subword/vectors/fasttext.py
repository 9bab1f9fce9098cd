"""Converts between subword vectors and fastText models.

fastText's vector for a word is the mean of its n-gram hash buckets and, for a vocabulary word, its word row.
Import reproduces that exactly. Export keeps the buckets of imported vectors, and otherwise fits buckets to the
out-of-vocabulary (OOV) vectors by least squares. It then solves for the word rows, so that vocabulary words are exact.
"""

from collections.abc import Iterator
from itertools import chain, compress, cycle
from typing import NamedTuple, cast

import numpy as np
from gensim.models.fasttext import FastTextKeyedVectors

from gensim_subword._util.arrays import find_differing_rows
from gensim_subword._util.files import PathLike
from gensim_subword._util.progress import create_progress_bar
from gensim_subword._util.threads import WORDS_PER_BATCH, map_batches, open_serial_executor
from gensim_subword.config import SubwordOptions, require_integer
from gensim_subword.formats import fasttext
from gensim_subword.formats.schema import ModelFileError
from gensim_subword.formats.word2vec import decode_keys
from gensim_subword.kernels.composition import WordSubwordIndex
from gensim_subword.kernels.rows import allocate_padded, compute_row_checksums
from gensim_subword.pieces.composer import Composer
from gensim_subword.pieces.encoder import SubwordEncoder
from gensim_subword.pieces.index import append_word_tokens, build_bucket_index, concatenate_indexes, slice_words
from gensim_subword.pieces.least_squares import fit_subword_vectors, require_vectors
from gensim_subword.pieces.vocabulary import SubwordVocabulary
from gensim_subword.segmenters import NgramSegmenter
from gensim_subword.segmenters.hashed import HashedSegmenter
from gensim_subword.vectors.lookup import lookup_vectors, normalizes_oov_vectors
from gensim_subword.vectors.mutation import get_composed_checksums, replace_vectors, set_vocabulary
from gensim_subword.vectors.store import VectorStore, estimate_counts, get_subword_index

_RELATIVE_TOLERANCE = 1e-5
_BUCKETS_PER_NGRAM = 2
_MAX_FITTED_WORDS = 300_000
_SYNTHETIC_WORDS_PER_WORD = 2
_MAX_AFFIX_LENGTH = 4
_RIDGE_PENALTY = 1.0
_ITERATION_COUNT = 4
"""More iterations fit the examples better, but real OOV words worse."""


class FastTextMetadata(NamedTuple):
    """The rest of a loaded `.bin`, which lets `save_fasttext` reproduce it. `save` does not store it."""

    settings: fasttext.FastTextArgs
    version: int
    dictionary: fasttext.Dictionary
    keys: tuple[str, ...]
    outputs: np.ndarray | None


def load_fasttext[Store: VectorStore](cls: type[Store], path: PathLike, limit: int | None) -> Store:
    args, version, dictionary, inputs, outputs = fasttext.read_model(path, limit)
    encoded_words = dictionary.encoded_words[: len(inputs) - args.bucket]
    keys = decode_keys(path, encoded_words, "utf8", "backslashreplace")
    attributes = {"count": dictionary.counts[: len(keys)].copy()}
    wv = cls(args.dim)
    _fill_store(wv, args.create_segmenter(), keys, encoded_words, inputs, attributes, splits_line_end=not version)
    if len(wv.key_to_index) < len(keys):
        raise ModelFileError(f"cannot load {path} as a fastText model: its dictionary has a duplicate word")
    wv.fasttext_origin = FastTextMetadata(args, version, dictionary, tuple(keys), outputs)
    wv.add_lifecycle_event("load_fasttext", msg=f"loaded {len(keys)} words and {args.bucket} buckets")
    return wv


def copy_gensim_fasttext(wv: VectorStore, kv: FastTextKeyedVectors) -> None:
    """Copy `kv` into the empty `wv`. A word vector that is not the mean of its rows is kept as an assigned vector."""
    keys = list(kv.index_to_key)
    inputs = allocate_padded(kv.bucket + len(kv), kv.vector_size)
    inputs[: kv.bucket, : kv.vector_size] = kv.vectors_ngrams
    inputs[kv.bucket :, : kv.vector_size] = kv.vectors_vocab
    attributes = {name: values.copy() for name, values in kv.expandos.items()}
    segmenter = HashedSegmenter(kv.min_n, kv.max_n, kv.bucket)
    _fill_store(wv, segmenter, keys, [key.encode() for key in keys], inputs, attributes, splits_line_end=True)
    is_composed = np.isclose(wv.vectors, kv.vectors, atol=1e-5).all(axis=1, keepdims=True)
    replace_vectors(wv, wv.subwords, np.where(is_composed, wv.vectors, kv.vectors), get_composed_checksums(wv))


def _fill_store(
    wv: VectorStore,
    segmenter: HashedSegmenter,
    keys: list[str],
    encoded_words: list[bytes],
    inputs: np.ndarray,
    attributes: dict[str, np.ndarray],
    splits_line_end: bool,
) -> None:
    """Compose the vocabulary from `inputs`. `splits_line_end` gives `</s>` n-grams, as gensim and 2016 files do."""
    vocabulary, rows = SubwordVocabulary(segmenter, SubwordOptions()).add_unnamed_rows(len(inputs))
    composer = SubwordEncoder.create_empty(wv.vector_size, vocabulary).composer.copy_with(pieces=inputs)
    word_rows = rows[-len(keys) :]

    def index_batch(batch: slice) -> WordSubwordIndex:
        buckets = build_bucket_index(segmenter, encoded_words[batch], splits_line_end)
        return append_word_tokens(buckets, word_rows[batch])

    # The partial indexes are freed before the vectors are allocated, which lowers peak memory.
    index = concatenate_indexes(map_batches(index_batch, len(keys), 16 * WORDS_PER_BATCH, workers=None))
    vectors, checksums = np.empty((len(keys), wv.vector_size), np.float32), np.empty(len(keys), np.int64)
    with (
        create_progress_bar("composing", len(keys), " words") as bar,
        open_serial_executor(workers=None) as submit,
    ):
        submit(set_vocabulary, wv, keys, vectors[:0], attributes)  # Runs while the kernels release the GIL.

        def compose_batch(batch: slice) -> None:
            vectors[batch] = composed = composer.compose(slice_words(index, batch))
            checksums[batch] = compute_row_checksums(composed)
            bar.update(len(composed))

        map_batches(compose_batch, len(keys), WORDS_PER_BATCH, workers=None)
    replace_vectors(wv, SubwordEncoder(vocabulary, composer, index), vectors, checksums)


def save_fasttext(wv: VectorStore, path: PathLike, buckets: int | None) -> None:
    require_vectors(wv.index_to_key, wv.vectors)
    metadata, subwords = wv.fasttext_origin, wv.subwords
    if metadata and metadata.keys == tuple(wv.index_to_key):
        dictionary, outputs = metadata.dictionary, metadata.outputs
    else:
        counts = np.maximum(estimate_counts(wv), 1)
        dictionary, outputs = fasttext.Dictionary(_encode_keys(wv.index_to_key), counts, int(counts.sum())), None
    if outputs is None:
        outputs = np.broadcast_to(np.float32(0), wv.vectors.shape)
    keeps_buckets = (
        subwords.vocabulary.is_hashed
        and buckets in (None, subwords.vocabulary.rules.buckets)
        and not (subwords.neighbors or subwords.projection or normalizes_oov_vectors(wv))
    )
    if keeps_buckets:
        segmenter, composer = cast(HashedSegmenter, subwords.vocabulary.segmenter), subwords.composer
    else:
        segmenter, composer = _fit_buckets(wv, buckets)
    args = metadata.settings if metadata else fasttext.FastTextArgs()
    args = args._replace(dim=wv.vector_size, bucket=segmenter.buckets, minn=segmenter.min_n, maxn=segmenter.max_n)
    word_rows = _solve_word_rows(wv, dictionary.encoded_words, segmenter, composer, keeps_buckets)
    inputs = chain(word_rows, _iter_blocks(composer.get_matrix("pieces")[: segmenter.buckets]))
    fasttext.write_model(path, args, metadata.version if metadata else 0, dictionary, inputs, _iter_blocks(outputs))


def _iter_blocks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    return (matrix[start : start + WORDS_PER_BATCH] for start in range(0, len(matrix), WORDS_PER_BATCH))


def _encode_keys(keys: list[object]) -> list[bytes]:
    encoded_words: dict[bytes, None] = {}
    for key in keys:
        if b"\0" in (encoded := str(key).encode()) or encoded in encoded_words:
            raise ValueError(f"fastText needs distinct keys without NUL, so it cannot hold {key!r:.80}")
        encoded_words[encoded] = None
    return list(encoded_words)


def _solve_word_rows(
    wv: VectorStore, encoded_words: list[bytes], segmenter: HashedSegmenter, composer: Composer, has_word_rows: bool
) -> Iterator[np.ndarray]:
    """Yield blocks of word rows such that (word row + sum of buckets) / row count equals each word's vector."""
    for start in range(0, len(wv), WORDS_PER_BATCH):
        batch = slice(start, min(start + WORDS_PER_BATCH, len(wv)))
        vectors = wv.vectors[batch].astype(np.float32)
        buckets = build_bucket_index(segmenter, encoded_words[batch])
        buckets.weights[:] = 1
        sums = composer.compose(buckets)
        counts = (np.diff(buckets.offsets)[:, np.newaxis] + 1).astype(np.float32)
        word_rows = counts * vectors - sums
        if has_word_rows:  # An imported row that is still correct is written back bit for bit.
            index = slice_words(get_subword_index(wv), batch)
            words = np.flatnonzero(np.diff(index.offsets))
            imported = composer.get_matrix("pieces")[index.rows[index.offsets[words + 1] - 1]]
            means = (imported + sums[words]) / counts[words]
            is_correct = ~find_differing_rows(means, vectors[words], _RELATIVE_TOLERANCE)
            word_rows[words[is_correct]] = imported[is_correct]
        yield word_rows


def _synthesize_words(words: list[str]) -> list[str]:
    """Generate plausible OOV words: each has the prefix or suffix of another word, which may replace a few letters."""
    random, count = np.random.default_rng(0), _SYNTHETIC_WORDS_PER_WORD * len(words)
    donors = random.integers(len(words), size=count).tolist()
    cut_lengths = random.integers(_MAX_AFFIX_LENGTH, size=count).tolist()
    affix_lengths = random.integers(1, _MAX_AFFIX_LENGTH + 1, size=count).tolist()
    suffix_flags = (random.random(count) < 2 / 3).tolist()
    return [
        word[: len(word) - cut] + words[donor][-length:] if is_suffix else words[donor][:length] + word[cut // 2 :]
        for word, donor, cut, length, is_suffix in zip(cycle(words), donors, cut_lengths, affix_lengths, suffix_flags)
    ]


def _fit_buckets(wv: VectorStore, buckets: int | None) -> tuple[HashedSegmenter, Composer]:
    """Fit hash buckets whose means approximate the vectors of vocabulary words and synthetic OOV words."""
    vocabulary = wv.subwords.vocabulary
    composer = Composer.create_untrained(wv.vector_size, SubwordOptions(), 0, 0)
    words = list(filter(None, vocabulary.get_spellings(wv.index_to_key[:_MAX_FITTED_WORDS])))
    if not words or not len(vocabulary) or vocabulary.ignores_spelling:
        return HashedSegmenter(0, 0, 0), composer
    source = vocabulary.segmenter
    ngrams = source if isinstance(source, NgramSegmenter | HashedSegmenter) else NgramSegmenter()
    if buckets is None:
        hasher = HashedSegmenter(ngrams.min_n, ngrams.max_n, 2**31 - 1)
        hashes = build_bucket_index(hasher, list(map(str.encode, words))).rows
        ngram_count = int(np.count_nonzero(np.diff(np.sort(hashes))))
        buckets = min(_BUCKETS_PER_NGRAM * ngram_count + 1, fasttext.FastTextArgs().bucket)
    segmenter = HashedSegmenter(ngrams.min_n, ngrams.max_n, require_integer("buckets", buckets, 1))
    examples = list(dict.fromkeys(words + _synthesize_words(words)))
    vectors, found = lookup_vectors(wv, examples)
    index = build_bucket_index(segmenter, [word.encode() for word in compress(examples, found)])
    composer = composer.resize(buckets)
    fit_subword_vectors(index, vectors[found], composer.get_matrix("pieces"), None, _RIDGE_PENALTY, _ITERATION_COUNT)
    return segmenter, composer
