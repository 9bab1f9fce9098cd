"""Reject a corpus that contains no (word, context) pair, so that training would change no parameter.

A pair is two tokens of one sentence. One must be a vocabulary word, since only those have output vectors. The other is
a vocabulary word or, with `train_rare_words`, an out-of-vocabulary (OOV) token that has known subwords.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from gensim_subword._util.progress import logger
from gensim_subword._util.strings import take_tokens
from gensim_subword.config import TrainingSettings
from gensim_subword.kernels.windows import SENTENCE_END
from gensim_subword.training.backend import CorpusPass
from gensim_subword.training.parameters import ModelParameters
from gensim_subword.training.vocabulary import find_distinct_indices, get_word_counts
from gensim_subword.vectors.store import VectorStore, find_key_indices

_SAMPLE_TOKENS = 2**16
_MIN_SAMPLE_PAIRS = 16
"""A sample is concatenated from a few spans of the corpus, and each boundary between them can form one false pair."""


def require_training_pairs(
    wv: VectorStore, parameters: ModelParameters, corpus: CorpusPass, settings: TrainingSettings
) -> None:
    """Raise a RuntimeError that names the cause if one pass over the corpus would train nothing."""
    if len(wv) == 1 and not settings.negative:
        raise RuntimeError(
            f"nothing can be trained with negative=0 and a vocabulary of one word ({wv.index_to_key[0]!r}), because "
            "the Huffman tree has no inner node: lower min_count, or use more text"
        )
    types, tokens = corpus.get_excerpt(_SAMPLE_TOKENS)
    if _count_pairs(tokens, _mark_vocabulary_words(wv, types, tokens)) >= _MIN_SAMPLE_PAIRS:
        return
    types, tokens = corpus.get_excerpt(corpus.word_count + corpus.sentence_count)
    is_word = _mark_vocabulary_words(wv, types, tokens)
    if _count_pairs(tokens, is_word):
        return
    if not _count_pairs(tokens, np.ones(len(types), bool)):
        cause = (
            "every sentence has only one word, so no word has a context. "
            "Put all the words of a sentence on one line, separated by spaces, or in one list"
        )
    elif settings.train_rare_words and _has_rare_word_pair(parameters, types, tokens, is_word):
        return
    else:
        cause = (
            f"no sentence has two words that are in the vocabulary of {len(wv)} words. "
            "Lower min_count, or add the words of this corpus with build_vocab(corpus, update=True)"
        )
    # gensim's documentation trains on a single sentence of unknown words, and expects that call to return.
    if corpus.sentence_count == 1 and corpus.word_count < get_word_counts(wv).sum():
        logger.warning("nothing is trained: %s", cause)
    else:
        raise RuntimeError(f"nothing can be trained on this corpus: {cause}")


def _mark_vocabulary_words(wv: VectorStore, types: Sequence[Hashable], tokens: np.ndarray) -> np.ndarray:
    """Return a mask over `types` of the vocabulary words that occur in `tokens`."""
    present = find_distinct_indices(tokens, len(types))
    is_word = np.zeros(len(types), bool)
    is_word[present] = find_key_indices(wv, take_tokens(types, present)) >= 0
    return is_word


def _has_rare_word_pair(
    parameters: ModelParameters, types: Sequence[Hashable], tokens: np.ndarray, is_word: np.ndarray
) -> bool:
    """Return whether a vocabulary word shares a sentence with an OOV token that has known subwords."""
    is_trainable = is_word | (np.diff(parameters.subwords.vocabulary.build_index(types).offsets) > 0)
    return _count_pairs(tokens, is_word, is_trainable) > 0


def _count_pairs(tokens: np.ndarray, is_word: np.ndarray, is_trainable: np.ndarray | None = None) -> int:
    """Count the adjacent trainable tokens of which one is a vocabulary word. Both masks are indexed by token id."""
    # The appended entries are indexed by SENTENCE_END, which is -1.
    tokens = tokens[np.append(is_word if is_trainable is None else is_trainable, True)[tokens]]
    is_word_token = np.append(is_word, False)[tokens]
    is_in_sentence = (tokens[:-1] != SENTENCE_END) & (tokens[1:] != SENTENCE_END)
    return int(np.count_nonzero(is_in_sentence & (is_word_token[:-1] | is_word_token[1:])))
