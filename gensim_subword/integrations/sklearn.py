"""A scikit-learn transformer from documents to vectors."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gensim_subword._util.extras import requires_extra
from gensim_subword.corpus.encoding import encode_sentences
from gensim_subword.corpus.unsplit_text import reject_unsplit_text
from gensim_subword.keyedvectors import SubwordKeyedVectors
from gensim_subword.model import SubwordWord2Vec
from gensim_subword.preprocessor import Preprocessor
from gensim_subword.segmenters import SegmenterLike
from gensim_subword.vectors.lookup import resolve_key
from gensim_subword.vectors.sentences import tokenize_documents
from gensim_subword.vectors.store import get_key_cache

with requires_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted

Documents = Iterable[str | Iterable[Any]]

_VECTORIZER_PARAMETERS = {"vectors", "tokenizer", "lowercase", "weighted", "normalize", "model_options"}
_SMALL_CORPUS_TOKENS = 100_000
_SAMPLE_DOCUMENT_COUNT = 1000
_CACHED_TOKEN_COUNT = 2**18


class SubwordVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Transforms documents to vectors with `SubwordKeyedVectors.encode`, including out-of-vocabulary words.

    A document is a string or a list of words. If none of its words has a vector, its row is all zeros.

    Parameters
    ----------
    vectors
        A `SubwordKeyedVectors` to use as it is. If None, `fit` trains one on its documents.
    tokenizer
        A function from a string to its words. By default the vectors' own preprocessor. If they have none, a token
        that matches a key stays whole, as in `encode`, and `Preprocessor(keep_digits=True)` splits any other.
    lowercase
        Whether to lowercase strings before tokenizing. Keys and the vectors' own preprocessor are unaffected.
    weighted
        Whether to apply SIF weighting, which discounts frequent words. False gives the mean of the words' unit vectors.
    normalize
        Whether to scale each row to unit length, as `TfidfVectorizer` does.
    min_count
        By default 5, or 2 for a corpus under 100,000 tokens, of which 5 would discard most words.
    model_options
        Further arguments of `SubwordWord2Vec`, which also takes the remaining parameters. Unused with `vectors`.

    Attributes
    ----------
    wv_
        The vectors in use, after `fit`.
    """

    weighted = False  # The value for pickles that predate this parameter, whose classifiers expect the plain mean.
    normalize = False
    _splitting_version = 1  # The value for pickles that were fitted with the first rules of `Preprocessor`.

    def __init__(
        self,
        vectors: SubwordKeyedVectors | None = None,
        *,
        tokenizer: Callable[[str], Iterable[str]] | None = None,
        lowercase: bool = True,
        weighted: bool = True,
        normalize: bool = False,
        vector_size: int = 100,
        segmenter: SegmenterLike = "hybrid",
        composition: str = "add",
        position: str | None = None,
        word_token: bool = True,
        window: int = 5,
        min_count: int | None = None,
        epochs: int | None = None,
        seed: int = 1,
        workers: int | None = 1,
        model_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.vectors = vectors
        self.tokenizer = tokenizer
        self.lowercase = lowercase
        self.weighted = weighted
        self.normalize = normalize
        self.vector_size = vector_size
        self.segmenter = segmenter
        self.composition = composition
        self.position = position
        self.word_token = word_token
        self.window = window
        self.min_count = min_count
        self.epochs = epochs
        self.seed = seed
        self.workers = workers
        self.model_options = model_options

    def fit(self, X: Documents, y: Any = None) -> Self:
        """Train vectors on the documents `X`, unless `vectors` were given. `y` is ignored."""
        self._splitting_version = Preprocessor.version
        if self.vectors is None:
            parameters = self.get_params(deep=False)
            options = {name: value for name, value in parameters.items() if name not in _VECTORIZER_PARAMETERS}
            # A model fits the segmenter that it is given, which would carry one fit's vocabulary into the next.
            options["segmenter"] = copy.deepcopy(self.segmenter)
            split = str.split if (self.model_options or {}).get("preprocess") else self._create_preprocessor()
            texts = list(self._tokenize(self._collect_documents(X), split))
            if self.min_count is None:
                options["min_count"] = 2 if sum(map(len, texts)) < _SMALL_CORPUS_TOKENS else 5
            self.wv_ = SubwordWord2Vec(texts, **options, **self.model_options or {}).wv
        elif isinstance(self.vectors, SubwordKeyedVectors):
            self.wv_ = self.vectors
        else:
            raise TypeError(
                f"vectors must be a SubwordKeyedVectors, such as model.wv, not a {type(self.vectors).__name__}; "
                "SubwordKeyedVectors.from_keyed_vectors converts plain vectors"
            )
        self._n_features_out = self.wv_.vector_size
        return self

    def transform(self, X: Documents) -> np.ndarray:
        """Return a matrix with one row for each document of `X`."""
        check_is_fitted(self)
        return self._encode_documents(X)

    def fit_transform(self, X: Documents, y: Any = None) -> np.ndarray:
        """Call `fit` and `transform`, iterating over `X` only once, so that it may be a generator."""
        documents = X if self.vectors is not None else list(tokenize_documents(X, str))
        # With `set_output`, `transform` would return a DataFrame without the index of `X`.
        return self.fit(documents)._encode_documents(documents)  # noqa: SLF001

    def _encode_documents(self, documents: Documents) -> np.ndarray:
        return self.wv_.encode(self._tokenize(documents, self._create_splitter()), self.weighted, self.normalize)

    def _create_preprocessor(self) -> Preprocessor:
        is_turkish = self.vectors is not None and get_key_cache(self.vectors).casing.is_turkish
        language = "tr" if is_turkish else None
        return Preprocessor(
            keep_digits=True, language=language, lowercase=self.lowercase, version=self._splitting_version
        )

    def _collect_documents(self, documents: Documents) -> list[Any]:
        collected = list(tokenize_documents(documents, str))
        if self.tokenizer is None:
            strings = (text.split() for text in collected[:_SAMPLE_DOCUMENT_COUNT] if isinstance(text, str))
            reject_unsplit_text(encode_sentences(strings), split_by="preprocessor")
        return collected

    def _create_splitter(self) -> Callable[[str], Sequence[str]]:
        """Return the default tokenizer for `encode`, which does not split a key."""
        wv, split = self.wv_, self._create_preprocessor()
        if wv.preprocessor:
            return str  # `encode` splits the strings.

        @functools.lru_cache(_CACHED_TOKEN_COUNT)
        def split_token(token: str) -> list[str]:
            if self._splitting_version == 1:  # Only the identifiers and `whole_words` of `vectors` stayed whole.
                is_key = self.vectors is not None and wv.has_index_for(token)
                return [token] if is_key and not wv.subwords.vocabulary.get_spellings([token])[0] else split(token)
            return [token] if wv.has_index_for(resolve_key(wv, token)) else split(token)

        return lambda text: [word for token in text.split() for word in split_token(token)]

    def _tokenize(self, documents: Documents, default: Callable[[str], Sequence[str]]) -> Iterator[Sequence[Any]]:
        if (tokenizer := self.tokenizer) is None:
            return tokenize_documents(documents, default)
        return tokenize_documents(documents, lambda text: list(tokenizer(text.lower() if self.lowercase else text)))

    def __sklearn_clone__(self) -> Self:
        """Share the read-only `vectors` with the clone. A grid search would otherwise copy them for every fit."""
        without_vectors = copy.copy(self).set_params(vectors=None)
        return super(SubwordVectorizer, without_vectors).__sklearn_clone__().set_params(vectors=self.vectors)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags
