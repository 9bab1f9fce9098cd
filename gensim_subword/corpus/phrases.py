"""Learning and joining collocations on token ids.

The results are those of gensim's `Phrases` with its default settings, which supplies the scorer and the thresholds.
Its own loops over strings would take about as long as training, so pairs are counted with NumPy and joined by a kernel.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from gensim.models.phrases import Phrases

from gensim_subword._util.strings import append_strings, reorder_tokens, take_tokens
from gensim_subword.corpus.encoding import EncodedCorpus, create_type_index
from gensim_subword.kernels.jit import view_read_only
from gensim_subword.kernels.phrases import ID_BITS, PairTable, Renumbering, join_pairs
from gensim_subword.kernels.strings import MISSING, find_tokens
from gensim_subword.kernels.trie import build_key_index
from gensim_subword.kernels.windows import SENTENCE_END
from gensim_subword.preprocessor import PHRASE_DELIMITER, Preprocessor
from gensim_subword.word_splitting import is_emoji

PHRASE_SAMPLE_TOKENS = 20_000_000
"""Phrases are learned from an excerpt of this length, which bounds the memory for counting pairs."""

_IDS_PER_BATCH = 2**18


def _encode_pairs(first_ids: np.ndarray, second_ids: np.ndarray) -> np.ndarray:
    return first_ids.astype(np.int64) << ID_BITS | second_ids


def learn_phrases(types: Sequence[Hashable], ids: np.ndarray) -> frozenset[str]:
    """Return the collocations among the token `ids`. Emoji and tokens that are not strings are in none."""
    model, types = Phrases(), list(types)
    is_word = ids != SENTENCE_END
    word_counts = np.bincount(ids[is_word]).tolist()
    pairs, pair_counts = np.unique(_encode_pairs(ids[:-1], ids[1:])[is_word[:-1] & is_word[1:]], return_counts=True)
    totals = {
        "len_vocab": int(np.count_nonzero(word_counts)) + len(pairs),
        "min_count": model.min_count,
        "corpus_word_count": sum(word_counts),
    }
    is_frequent = pair_counts > model.min_count
    phrases = set()
    for pair, pair_count in zip(pairs[is_frequent].tolist(), pair_counts[is_frequent].tolist(), strict=True):
        first, second = divmod(pair, 2**ID_BITS)
        if model.scoring(word_counts[first], word_counts[second], pair_count, **totals) > model.threshold:
            words = [word for word in (types[first], types[second]) if isinstance(word, str) and not is_emoji(word)]
            if len(words) == 2:
                phrases.add(PHRASE_DELIMITER.join(words))
    return frozenset(phrases)


def _list_splits(phrase: str) -> Iterator[tuple[str, str]]:
    """Yield each pair of words that joins to `phrase`. There are several if a word contains the delimiter."""
    index = -1
    while (index := phrase.find(PHRASE_DELIMITER, index + 1)) >= 0:
        yield phrase[:index], phrase[index + 1 :]


def _build_pair_table(types: Sequence[Hashable], phrases: frozenset[str]) -> tuple[PairTable, Sequence[Hashable]]:
    """Return the pairs of token ids that form `phrases`, and `types` followed by the texts that they lacked."""
    texts = [text for phrase in phrases for pair in _list_splits(phrase) for text in (*pair, phrase)]
    text_index = create_type_index()
    occurrences = np.fromiter(map(text_index.__getitem__, texts), np.int64, len(texts))
    token_ids = np.full(len(text_index) + 1, MISSING)  # The last element takes the types that are none of the texts.
    token_ids[find_tokens(text_index, types)] = np.arange(len(types))
    missing = np.flatnonzero(token_ids[:-1] == MISSING)
    token_ids[missing] = len(types) + np.arange(len(missing))
    first_ids, second_ids, phrase_ids = np.pad(token_ids[occurrences], (3, 0)).reshape(-1, 3).T  # Row 0 is ABSENT.
    table = PairTable(build_key_index(_encode_pairs(first_ids, second_ids), 2), phrase_ids.astype(np.int32))
    return table, append_strings(types, take_tokens(list(text_index), missing))


def join_phrase_ids(types: Sequence[Hashable], ids: np.ndarray, phrases: frozenset[str]) -> EncodedCorpus:
    """Return a corpus of the token `ids` with `phrases` joined, as `Preprocessor.join_phrases` joins them."""
    table, types = _build_pair_table(types, phrases)
    new_ids, old_ids = np.full((2, len(types)), MISSING, np.int32)
    type_count, batch = np.zeros(1, np.int64), np.empty(_IDS_PER_BATCH, np.int32)
    corpus, start = EncodedCorpus(), 0
    while start < len(ids):
        start, count = join_pairs(table, view_read_only(ids), start, Renumbering(new_ids, old_ids, type_count), batch)
        corpus.append(batch[:count], int(type_count[0]))
    corpus.types = reorder_tokens(types, old_ids[: type_count[0]])
    return corpus


def join_corpus_phrases(corpus: EncodedCorpus, preprocessor: Preprocessor) -> EncodedCorpus:
    """Return the preprocessed `corpus` with the phrases of `preprocessor` joined, instead of any that it has."""
    if corpus.preprocessor == preprocessor:
        return corpus
    unjoined = corpus.unjoined or corpus
    if preprocessor.phrase_table is None:
        return unjoined
    joined = join_phrase_ids(unjoined.types, unjoined.get_token_ids(), preprocessor.phrase_table)
    joined.preprocessor, joined.unjoined = preprocessor, unjoined
    return joined
