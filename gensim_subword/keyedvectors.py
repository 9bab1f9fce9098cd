"""gensim's `KeyedVectors` interface, extended to out-of-vocabulary (OOV) words.

This module holds the public signatures and their documentation. The `vectors` package implements them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from gensim.models import KeyedVectors

from gensim_subword._util.arrays import normalize_rows
from gensim_subword._util.files import PathLike
from gensim_subword._util.hub import resolve_model_directory
from gensim_subword.formats import word2vec
from gensim_subword.formats.migration import upgrade_vectors
from gensim_subword.formats.packing import pack_vectors
from gensim_subword.formats.schema import PRETRAINED_FILENAME, VectorsState
from gensim_subword.preprocessor import Preprocessor
from gensim_subword.segmenters import Segmenter, SegmenterLike, make_segmenter
from gensim_subword.storage import SaveLoadMixin, create_from_state, get_state, read_safetensors
from gensim_subword.vectors import (
    fasttext,
    fusion,
    lookup,
    mutation,
    sentences,
    serialization,
    similarity,
    transforms,
)
from gensim_subword.vectors.explanation import Explanation, explain_word
from gensim_subword.vectors.lookup import resolve_key
from gensim_subword.vectors.store import VectorStore, copy_shallow, find_key_index, find_word_index, take_snapshot
from gensim_subword.vectors.transforms import fit_subwords, require_keyed_vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from spacy.language import Language

    from gensim_subword.integrations.torch import SubwordEmbedding


def _create_matrix_property(name: str, doc: str) -> Any:
    """Expose a matrix of the composer. Assigning to the property copies the values in and recomposes the vectors."""

    def get_matrix(self: "SubwordKeyedVectors") -> np.ndarray | None:
        matrix = self.subwords.composer.get_matrix(name)
        return matrix if len(matrix) or name == "pieces" else None

    def set_matrix(self: "SubwordKeyedVectors", values: np.ndarray) -> None:
        self.subwords.composer.get_matrix(name)[:] = values
        self.recompose()

    return property(get_matrix, set_matrix, doc=doc)


class SubwordKeyedVectors(SaveLoadMixin, VectorStore, kind="vectors"):
    """gensim's `KeyedVectors`, with vectors for out-of-vocabulary (OOV) words, from subwords and spelling neighbors.

    `word in wv` tells whether `wv[word]` returns a vector, and `wv.has_index_for(word)` whether the word is in the
    vocabulary. `vectors` holds the vocabulary's composed vectors, or those that you assigned. Other threads may look
    words up while the model trains.

    A string that is not a key goes through the model's `preprocessor`, and gets the vector of a key that differs from
    it only by case, if there is one. If it becomes several words, it gets their mean.

    Parameters
    ----------
    vector_size, count, dtype, mapfile_path
        As in gensim. The constructor creates vectors without subwords; `SubwordWord2Vec` trains them as `model.wv`.

    Attributes
    ----------
    subword_vectors : numpy.ndarray
        One row for each subword (piece). `explain` lists the rows of a word.
    position_vectors, attention_hidden, attention_heads : numpy.ndarray or None
        A row for each position, and the attention matrices W1 and W2, if the model has them.

    Examples
    --------
    >>> from gensim.test.utils import lee_corpus_list
    >>> from gensim_subword import SubwordWord2Vec
    >>> wv = SubwordWord2Vec(lee_corpus_list).wv
    >>> "governmentally" in wv, wv.has_index_for("governmentally")
    (True, False)
    """

    subword_vectors = _create_matrix_property("pieces", "One row for each subword.")
    position_vectors = _create_matrix_property("positions", "One row for each position, or None.")
    attention_hidden = _create_matrix_property("hidden", "The attention matrix W1, or None.")
    attention_heads = _create_matrix_property("heads", "The attention matrix W2, or None.")

    @property
    def segmenter(self) -> Segmenter:
        """The segmenter that splits words into subwords. Assign it only to restore a custom one after loading."""
        return self.subwords.vocabulary.segmenter

    @segmenter.setter
    def segmenter(self, segmenter: SegmenterLike) -> None:
        self.subwords = replace(
            self.subwords, vocabulary=self.subwords.vocabulary.copy_with(segmenter=make_segmenter(segmenter))
        )

    @property
    def preprocessor(self) -> Preprocessor | None:
        """The preprocessor of the training text, which also applies to every query string that is not a key."""
        return self.subwords.vocabulary.preprocessor

    # Lookup

    def get_index(self, key: Any, default: int | None = None) -> int:
        """Return the word's row index in `vectors`.

        Parameters
        ----------
        key
            A vocabulary word. An integer that is not a key is a row index, unless the keys include integers.
        default
            The value to return for any other word, instead of raising `KeyError`.
        """
        if (index := find_word_index(self, key)) >= 0:
            return index
        if default is None:
            raise KeyError(f"Key {key!r:.80} is not in the vocabulary")
        return default

    def __contains__(self, key: Any) -> bool:
        """Return whether `wv[key]` gives a vector, as it does for most OOV strings."""
        try:
            hash(key)
        except TypeError:
            return False
        try:
            return self.has_index_for(key) or lookup.lookup_oov_vector(self, key) is not None
        except lookup.ReplacedVectorsError:
            return False

    def __getitem__(self, key_or_keys: Any) -> np.ndarray:
        """Return a word's vector, or a matrix for a list of words. Raise `KeyError` if a word has no vector."""
        is_batch = not isinstance(key_or_keys, (str, bytes)) and isinstance(key_or_keys, Iterable)
        if not is_batch or (isinstance(key_or_keys, tuple) and key_or_keys in self.key_to_index):
            return self.get_vector(key_or_keys)
        keys = list(key_or_keys)
        vectors, found = self.lookup(keys)
        if not found.all():
            raise lookup.make_key_error(self, keys[found.argmin()])
        return vectors

    def get_vector(self, key: Any, norm: bool = False) -> np.ndarray:
        """Return a word's vector, read-only.

        Parameters
        ----------
        key
            A vocabulary or OOV word. `KeyError` is raised if it has no trained subword.
        norm
            Whether to scale the vector to unit length. A zero vector is unchanged.
        """
        index = find_word_index(self, key)
        vector = self.vectors[index] if index >= 0 else lookup.lookup_oov_vector(self, key)
        if vector is None:
            raise lookup.make_key_error(self, key)
        if norm:
            vector = vector / (np.linalg.norm(vector, axis=-1) or 1)
        vector.setflags(write=False)
        return vector

    def lookup(self, words: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Look up many words at once, without raising an error for those that have no vector.

        Parameters
        ----------
        words
            Vocabulary or OOV words.

        Returns
        -------
        tuple of arrays
            A matrix with a row for each word, and a mask of the words that have a vector. The other rows are zeros.
        """
        return lookup.lookup_vectors(self, words)

    def explain(self, word: Any) -> Explanation:
        """List the subwords that compose a word's vector. The list prints as a table, or as a chart in a notebook.

        Parameters
        ----------
        word
            A vocabulary or OOV word.

        Returns
        -------
        Explanation
            A record for each row of `subword_vectors` in the sum, with its text, tag, row, position and weight.
        """
        return explain_word(take_snapshot(self), word)

    @overload
    def coverage(self, words: str) -> float: ...

    @overload
    def coverage(self, words: Iterable[Any]) -> np.ndarray: ...

    def coverage(self, words: Any) -> Any:
        """Score how much of a word its trained subwords span: 1 for a key, near 0 for noise, and 0 without a vector.

        Parameters
        ----------
        words
            One word, which gives a number, or a list, which gives an array.
        """
        if isinstance(words, Iterable) and not isinstance(words, str | bytes):
            return lookup.compute_query_coverage(self, list(words))
        return float(lookup.compute_query_coverage(self, [words])[0])

    def get_sentence_vector(self, sentence: Iterable[Any]) -> np.ndarray:
        """Return the mean of the words' unit vectors, as in gensim's FastText.

        Parameters
        ----------
        sentence
            A list of words. Those without a vector are excluded.
        """
        return sentences.compute_sentence_vector(self, sentence)

    def encode(
        self, texts: Iterable[str | Iterable[Any]], weighted: bool = True, normalize: bool = False
    ) -> np.ndarray:
        """Return a row for each text: the weighted mean of its words' unit vectors, or zeros if none has one.

        Parameters
        ----------
        texts
            Strings, or lists of words. The model's `preprocessor` splits a string, or else whitespace does.
        weighted
            Whether to apply SIF weighting: a word with the relative corpus frequency p weighs 0.001 / (0.001 + p).
            False gives the plain mean of `get_sentence_vector`.
        normalize
            Whether to scale each nonzero row to unit length, so that dot products are cosines.
        """
        matrix = sentences.encode_documents(self, texts, weighted)
        return normalize_rows(matrix).astype(matrix.dtype, copy=False) if normalize else matrix

    # Queries

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        indexer: Any = None,
        *,
        exclude_variants: bool = False,
    ) -> Any:
        """Find the vocabulary words nearest to the mean of the given words, as a list of (word, cosine).

        The given words are excluded. A single word that is not a key, such as `Water`, finds `water` first.

        Parameters
        ----------
        positive, negative
            Vocabulary or OOV words, vectors, or pairs of either with a weight, to add and to subtract.
        topn
            The number of results. None gives an array of the cosines of the whole vocabulary.
        clip_start, clip_end
            Search only this range of the vocabulary.
        restrict_vocab
            Search only this many of the first words.
        indexer
            An approximate index to search, such as gensim's `AnnoyIndexer`.
        exclude_variants
            Whether to skip words that are spelled like a given word: its inflections, misspellings and look-alikes.
            There are still `topn` results, if the vocabulary has that many other words. Detected identifiers and
            `whole_words` have no variants, and are never skipped.
        """
        search = similarity.find_most_similar_without_variants if exclude_variants else similarity.find_most_similar
        options = (topn, clip_start, clip_end, restrict_vocab, indexer)
        return search(take_snapshot(self), positive, negative, *options)

    def most_similar_batch(
        self, words: Iterable[Any], topn: int = 10, restrict_vocab: int | None = None, *, exclude_variants: bool = False
    ) -> list[list[tuple[Any, float]]]:
        """Return the result of `most_similar` for each word, by blocked matrix products, much faster than a loop.

        Parameters
        ----------
        words
            Vocabulary or OOV words, or vectors. `KeyError` is raised for a word without a vector.
        topn, restrict_vocab, exclude_variants
            As for `most_similar`.
        """
        return similarity.find_most_similar_batch(take_snapshot(self), words, topn, restrict_vocab, exclude_variants)

    def plot_words(
        self, words: Iterable[Any], ax: "Axes | None" = None, *, topn: int = 5, exclude_variants: bool = False
    ) -> "Axes":
        """Draw words and their neighbors in two dimensions, and return the matplotlib axes. Needs the `plot` extra.

        The given words are bold, and a cross marks those that are OOV. Distances approximate those between the unit
        vectors, by multidimensional scaling. A plot holds at most 500 points.

        Parameters
        ----------
        words
            Vocabulary or OOV words. `KeyError` is raised for a word without a vector.
        ax
            The axes to draw on. By default, those of a new figure.
        topn, exclude_variants
            Select each word's neighbors, as for `most_similar`. With `topn=0`, only `words` are drawn.
        """
        from gensim_subword.vectors.plotting import plot_words

        return plot_words(take_snapshot(self), words, ax, topn, exclude_variants)

    def most_similar_cosmul(
        self, positive: Any = None, negative: Any = None, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """Find the best words under Levy and Goldberg's multiplicative objective, 3CosMul.

        Parameters
        ----------
        positive, negative, topn, restrict_vocab
            As for `most_similar`.
        """
        if isinstance(topn, Integral) and topn < 1:
            return []
        return similarity.find_most_similar_cosmul(take_snapshot(self), positive, negative, topn, restrict_vocab)

    def distances(self, word_or_vector: Any, other_words: Iterable[Any] = ()) -> np.ndarray:
        """Compute the cosine distances from one word to others.

        Parameters
        ----------
        word_or_vector
            A vocabulary or OOV word, or a vector.
        other_words
            Vocabulary or OOV words. By default, the whole vocabulary.
        """
        return similarity.compute_distances(take_snapshot(self), word_or_vector, list(other_words))

    def closer_than(self, key1: Any, key2: Any) -> list[Any]:
        """List the vocabulary words that are closer to `key1` than `key2` is.

        Parameters
        ----------
        key1, key2
            The two words, in the vocabulary or OOV. A case variant of a key counts as that key.
        """
        return similarity.find_closer_words(take_snapshot(self), key1, key2)

    def relative_cosine_similarity(self, wa: Any, wb: Any, topn: int = 10) -> float:
        """Divide the cosine of two words by the sum of the cosines of the first word's nearest neighbors.

        Parameters
        ----------
        wa, wb
            The two words, in the vocabulary or OOV.
        topn
            The number of neighbors. The key that `wa` resolves to is not one of them.
        """
        return KeyedVectors.relative_cosine_similarity(take_snapshot(self), resolve_key(self, wa), wb, topn)

    def get_normed_vectors(self) -> np.ndarray:
        """Return a copy of `vectors` in which each nonzero row has unit length."""
        return normalize_rows(self.vectors).astype(self.vectors.dtype, copy=False)

    def evaluate_word_pairs(
        self,
        pairs: Any,
        delimiter: str | None = None,
        encoding: str = "utf8",
        restrict_vocab: int = 300000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        *,
        score_column: Any = None,
        vocabulary_only: bool = False,
    ) -> Any:
        """Return the Pearson and Spearman correlations with human scores, and the percentage of pairs without vectors.

        Parameters
        ----------
        pairs
            A file with two words and a score on each line, or a list of such triples.
        delimiter, encoding
            The file's delimiter and encoding. By default the delimiter is detected.
        restrict_vocab
            Words at this index or later count as OOV.
        case_insensitive
            Whether a word may match a key in another case.
        dummy4unknown
            Give a pair without vectors similarity 0 instead of skipping it.
        score_column
            The score's column, by name or zero-based index, if the file is ambiguous.
        vocabulary_only
            Skip pairs with OOV words, which gives gensim's figures.
        """
        from gensim_subword.evaluation.similarity import evaluate_word_pairs

        options = (delimiter, encoding, restrict_vocab, case_insensitive, dummy4unknown)
        return evaluate_word_pairs(self, pairs, *options, score_column=score_column, vocabulary_only=vocabulary_only)

    def evaluate_word_analogies(
        self,
        analogies: Any,
        restrict_vocab: int = 300000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        similarity_function: str = "most_similar",
        *,
        vocabulary_only: bool = False,
    ) -> Any:
        """Return the accuracy on an analogy file, and each section's correct and incorrect answers.

        Parameters
        ----------
        analogies
            A file of four words a line, which may have sections that begin with `: name`.
        restrict_vocab
            Only this many of the first words are candidate answers.
        case_insensitive
            Whether a word may match a key in another case.
        dummy4unknown
            Count a question with a word that has no vector as wrong instead of skipping it.
        similarity_function
            Accepted for compatibility. As in gensim, both values use the vector offset.
        vocabulary_only
            Skip questions with OOV words, which gives gensim's figures.
        """
        from gensim_subword.evaluation.analogies import evaluate_word_analogies

        options = (restrict_vocab, case_insensitive, dummy4unknown, similarity_function)
        return evaluate_word_analogies(self, analogies, *options, vocabulary_only=vocabulary_only)

    # Edits

    def add_vectors(
        self, keys: Any, weights: Any, extras: Mapping[str, np.ndarray] | None = None, replace: bool = False
    ) -> None:
        """Add or assign word vectors. The vectors of other words do not change.

        If most of the vocabulary is assigned different vectors, OOV lookups raise `RuntimeError` until the model is
        trained again, since they would lie in the old space. Use `transformed` to move both.

        Parameters
        ----------
        keys, weights
            A list of words and a matrix with a row for each, or one word and its vector.
        extras
            Attributes by name, each with a value for every key.
        replace
            Whether an existing key gets the new vector too.
        """
        mutation.add_vectors(self, keys, weights, extras or {}, replace)

    def __setitem__(self, keys: Any, weights: Any) -> None:
        """Assign a word's vector, or those of a list of words. Further training starts from them."""
        if not isinstance(keys, list):
            keys, weights = [keys], np.reshape(weights, (1, -1))
        self.add_vectors(keys, weights, replace=True)

    def recompose(self) -> None:
        """Recompute `vectors` after an in-place edit of `subword_vectors` or another matrix. Assigned vectors stay."""
        mutation.recompose(self)

    def sort_by_descending_frequency(self) -> None:
        """Sort the vocabulary by count. Ties keep their order."""
        if len(self):
            mutation.sort_by_count(self)

    def unit_normalize_all(self) -> None:
        """Scale every vector to unit length, including those of OOV words, until the model is trained again."""
        mutation.normalize_vectors(self)

    def intersect_word2vec_format(
        self,
        fname: PathLike,
        lockf: float = 0.0,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "backslashreplace",
    ) -> None:
        """Assign vocabulary words their vectors from a word2vec or GloVe file.

        Parameters
        ----------
        fname, binary, encoding, unicode_errors
            As for `load_word2vec_format`.
        lockf
            The factor on these words' learning rate. 0 freezes them.
        """
        keys, vectors = word2vec.read_word2vec(fname, encoding, unicode_errors)
        if vectors.shape[1] != self.vector_size:
            raise ValueError(f"{fname} has vectors of size {vectors.shape[1]}, but the model's are {self.vector_size}")
        indices = np.array([find_key_index(self, key) for key in keys], np.int64)
        if len(shared := np.flatnonzero(indices >= 0)):
            self[[keys[row] for row in shared]] = vectors[shared]
            self.vectors_lockf = np.resize(self.vectors_lockf, len(self))
            self.vectors_lockf[indices[shared]] = lockf
        self.add_lifecycle_event("intersect_word2vec_format", msg=f"merged {len(shared)} vectors")

    # Transforms

    def transformed(self, matrix: Any, offset: Any = None) -> Self:
        """Return new vectors in which every word's vector `v`, in the vocabulary or not, is `v @ matrix + offset`.

        Parameters
        ----------
        matrix
            An array of shape (vector_size, new vector size).
        offset
            A vector of the new size, such as `-wv.vectors.mean(axis=0) @ matrix` to center the vectors.
        """
        return transforms.transform_vectors(take_snapshot(self), matrix, offset)

    def reduced(self, vector_size: int) -> Self:
        """Return new vectors with fewer dimensions, by PCA: `transformed` with the vocabulary's principal axes.

        Parameters
        ----------
        vector_size
            The number of dimensions to keep.
        """
        wv = take_snapshot(self)
        return transforms.transform_vectors(wv, transforms.compute_principal_axes(wv, vector_size))

    def align_to(self, other: KeyedVectors) -> Self:
        """Return new vectors, OOV words included, rotated into the space of `other` by orthogonal Procrustes.

        The rotation is fitted to the keys of both vocabularies, and needs at least as many of them as dimensions.

        Parameters
        ----------
        other
            Any `KeyedVectors`. The result has their size, and keeps its own cosines unless that size is smaller.
        """
        wv = take_snapshot(self)
        return transforms.transform_vectors(wv, transforms.compute_rotation(wv, other))

    def fuse_pretrained(self, pretrained: Any, weight: float | None = None, vector_size: int | None = None) -> Self:
        """Return new vectors that combine these with a pretrained model, which they do not need afterwards.

        The model's whole words in the vocabulary's scripts become keys with the count 0. OOV words still work.

        Parameters
        ----------
        pretrained
            A model2vec model's Hub name or directory, which needs the `pretrained` extra; any object with
            `encode(list_of_strings)`, such as a `SentenceTransformer`; or `KeyedVectors`. Only a Hub name downloads.
        weight
            The pretrained model's fraction of each cosine, from 0 to 1. By default it is estimated, and each word gets
            more weight from the source that knows it better.
        vector_size
            The number of dimensions, at most the sum of the two sizes. By default the larger of them.
        """
        return fusion.fuse_vectors(take_snapshot(self), pretrained, weight, vector_size)

    def restricted(self, words: Iterable[Any], prune: bool = True) -> Self:
        """Return new vectors whose vocabulary is `words`. All other words become out-of-vocabulary (OOV).

        Parameters
        ----------
        words
            The new keys in order, which may be OOV now. Each keeps its vector; one without raises `KeyError`.
        prune
            Whether to delete all text of the removed keys, including the subwords that none of `words` contains.
            With False, OOV words keep their present vectors, but the removed keys can be read from a saved file.
        """
        return transforms.restrict_vectors(take_snapshot(self), words, prune)

    # File formats and other libraries

    @classmethod
    def load_fasttext(cls, path: PathLike, limit: int | None = None) -> Self:
        """Load a fastText `.bin`. Every word gets fastText's vector, so case and Unicode form are not normalized.

        Parameters
        ----------
        path
            A path or URL, which may be compressed.
        limit
            Keep only this many of the most frequent words. The others are composed like OOV words.

        Raises
        ------
        ModelFileError
            If the model is supervised or quantised, or the file is truncated or damaged.
        """
        return fasttext.load_fasttext(cls, path, limit)

    def save_fasttext(self, path: PathLike, buckets: int | None = None) -> None:
        """Write a `.bin` for fastText or gensim. Vocabulary vectors are exact, and n-grams are fitted to OOV vectors.

        Vectors that came from a `.bin` keep its n-grams, and so are exact for every word.

        Parameters
        ----------
        path
            The output file, which is replaced atomically.
        buckets
            The number of n-gram rows. By default twice the vocabulary's distinct n-grams, and at most 2 million.
        """
        fasttext.save_fasttext(take_snapshot(self), path, buckets)

    @classmethod
    def load_word2vec_format(
        cls,
        fname: PathLike,
        fvocab: PathLike | None = None,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "backslashreplace",
        limit: int | None = None,
        datatype: Any = np.float32,
        no_header: bool = False,
    ) -> Self:
        """Load a word2vec or GloVe file. The result has no subwords, which `from_keyed_vectors` can add.

        Parameters
        ----------
        fname
            The file, which may be compressed.
        fvocab
            A file with a word and its count on each line.
        binary
            Accepted for compatibility: the contents show whether the file is binary.
        encoding, unicode_errors
            How keys are decoded, as by `bytes.decode`. Those that are not valid are counted in a warning.
        limit
            Read at most this many words.
        datatype
            The dtype of the vectors.
        no_header
            Take even a first line of two integers for a word and its vector.
        """
        keys, vectors = word2vec.read_word2vec(fname, encoding, unicode_errors, limit, datatype, no_header)
        wv = cls(vectors.shape[1])
        mutation.set_vocabulary(
            wv, keys, vectors, {"count": word2vec.read_counts(keys, fvocab, encoding, unicode_errors)}
        )
        wv.add_lifecycle_event("load_word2vec_format", msg=f"loaded {vectors.shape} matrix of type {vectors.dtype}")
        return wv

    def save_word2vec_format(
        self,
        fname: PathLike,
        fvocab: PathLike | None = None,
        binary: bool = False,
        total_vec: int | None = None,
        write_header: bool = True,
        prefix: str = "",
        append: bool = False,
        sort_attr: str = "count",
    ) -> None:
        """Export the vocabulary's vectors for other tools. The format cannot hold subwords, or keys with spaces.

        Parameters
        ----------
        fname
            The output file, which is replaced atomically.
        fvocab
            A second file, for each word's `sort_attr`.
        binary
            Whether to write the binary format rather than text.
        total_vec, write_header
            The number of words that the first line states, and whether to write that line.
        prefix
            Text to put before each word.
        append
            Whether to add to the end of the file.
        sort_attr
            The attribute by which words are written, the largest first.
        """
        word2vec.write_word2vec(
            take_snapshot(self), fname, fvocab, binary, total_vec, write_header, prefix, append, sort_attr
        )

    def save_safetensors(self, path: PathLike, dtype: Any = "float32", min_piece_words: int = 0) -> None:
        """Write one file without any pickle, segmenter included.

        Parameters
        ----------
        path
            The output file, which is replaced atomically.
        dtype
            "float32", which loses nothing, "float16" or "int8".
        min_piece_words
            Omit the subwords that fewer vocabulary words than this use. Those words keep their vectors.
        """
        from gensim_subword.formats import safetensors

        safetensors.write_file(path, safetensors.to_bytes(serialization.get_state(self), dtype, min_piece_words))

    @classmethod
    def load_safetensors(cls, path: PathLike, mmap: str | None = None) -> Self:
        """Load a file from `save_safetensors`. It runs no code, and a damaged file raises `ModelFileError`.

        Parameters
        ----------
        path
            A path or URL.
        mmap
            "r" memory-maps the matrices read-only, so that processes share them, and "c" maps them copy-on-write.
            A quantized or pruned file, or one from before release 0.3.0, is always read into memory.
        """
        return create_from_state(cls, read_safetensors(path, mmap))

    def save_pretrained(self, directory: PathLike) -> None:
        """Write a directory with a model card, which `from_pretrained`, model2vec and sentence-transformers open.

        In the other two, vocabulary words have our directions, and a WordPiece tokenizer approximates OOV words.
        It needs the `pretrained` extra, and has the limits of `save_safetensors`.

        Parameters
        ----------
        directory
            A local directory, which is created if necessary. The files of an earlier call are replaced once all the
            new ones are complete. Other files stay, including a README.md of your own.

        Raises
        ------
        FileExistsError
            If the directory holds another model's files.
        """
        from gensim_subword.integrations.pretrained import save_pretrained

        save_pretrained(take_snapshot(self), directory)

    @classmethod
    def from_pretrained(cls, name_or_directory: PathLike, mmap: str | None = None) -> Self:
        """Load the exact vectors that `save_pretrained` wrote. It runs no code.

        Parameters
        ----------
        name_or_directory
            A directory, or else a name on the Hugging Face Hub, such as "owner/model", which needs the `pretrained`
            extra.
        mmap
            As for `load_safetensors`.
        """
        path = resolve_model_directory(name_or_directory, [PRETRAINED_FILENAME]) / PRETRAINED_FILENAME
        if not path.exists():
            raise FileNotFoundError(
                f"{name_or_directory} has no {PRETRAINED_FILENAME}, so save_pretrained did not write it. "
                "For a model2vec model, use wv.fuse_pretrained"
            )
        return cls.load_safetensors(path, mmap)

    @classmethod
    def from_keyed_vectors(
        cls,
        kv: KeyedVectors,
        segmenter: SegmenterLike = "hybrid",
        whole_words: Iterable[str] = (),
        workers: int | None = None,
    ) -> Self:
        """Copy existing vectors, and fit subword vectors to them by least squares, so that OOV words have vectors.

        Parameters
        ----------
        kv
            The vectors, best with the most frequent words first. Their words keep exactly these vectors.
        segmenter, whole_words, workers
            As for `SubwordWord2Vec`.
        """
        require_keyed_vectors(kv)
        kv = word2vec.drop_unfilled_rows(kv)
        wv = cls(kv.vectors.shape[1])
        fit_subwords(wv, kv, segmenter, whole_words, workers)
        return wv

    def to_torch(self, sparse: bool = False) -> "SubwordEmbedding":
        """Create a PyTorch module that maps words to their vectors, with trainable copies of all the matrices.

        Parameters
        ----------
        sparse
            Whether the subword gradients are sparse, for `SparseAdam` or `SGD`.
        """
        from gensim_subword.integrations.torch import SubwordEmbedding

        return SubwordEmbedding(self, sparse)

    def to_spacy(self, lang: str = "xx") -> "Language":
        """Create a blank spaCy pipeline in which `token.vector` is `wv[token.text]`. It shares these vectors.

        Parameters
        ----------
        lang
            spaCy's code for the language.
        """
        from gensim_subword.integrations.spacy import create_blank_pipeline

        return create_blank_pipeline(self, lang)

    def _get_file_state(self) -> VectorsState:
        wv = copy_shallow(self)
        return pack_vectors(get_state(wv), wv.subwords)

    def __getstate__(self) -> VectorsState:
        return serialization.get_state(self)

    def __setstate__(self, saved: Mapping[str, Any]) -> None:
        serialization.set_state(self, upgrade_vectors(saved))
