"""Approximates subword vectors by a static model: a WordPiece tokenizer and a row for each of its tokens.

A runtime embeds a text as the mean of its tokens' rows, where `wv.encode` takes the SIF-weighted mean of unit vectors.
A key's row is therefore its unit vector times its SIF weight. Any other word splits into its longest known prefix and
continuation pieces, so the pieces' rows are fitted by least squares to make such sums match our unit OOV vectors.

Pieces are substrings that several keys share, so the tokenizer holds no text beyond the keys.
"""

from collections import Counter
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from gensim_subword._util.arrays import compute_offsets, normalize_rows
from gensim_subword._util.progress import create_progress_bar
from gensim_subword._util.threads import WORDS_PER_BATCH
from gensim_subword._util.unicode import MAX_WORD_LENGTH
from gensim_subword.integrations import wordpiece
from gensim_subword.integrations.wordpiece import CONTINUATION_PREFIX, DIGIT_MASK, UNKNOWN_TOKEN, TextRules
from gensim_subword.kernels.composition import WordSubwordIndex
from gensim_subword.pieces.index import filter_entries
from gensim_subword.pieces.least_squares import fit_subword_vectors
from gensim_subword.preprocessor import PHRASE_DELIMITER
from gensim_subword.vectors.lookup import lookup_vectors, normalize_queries
from gensim_subword.vectors.sentences import compute_sif_weights
from gensim_subword.vectors.store import VectorStore, estimate_counts, get_key_cache

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_MAX_CASE_VARIANT_KEYS = 30_000
_MAX_FITTED_KEYS = 100_000
_MIN_PIECE_KEYS = 2
_MAX_PIECE_LENGTH = 10
_EXAMPLES_PER_PIECE = 4
_EXAMPLES_PER_BATCH = 8 * WORDS_PER_BATCH  # `lookup_vectors` gives each thread WORDS_PER_BATCH at a time.
_RIDGE_PENALTY = 1.0


def _is_encodable(key: Any) -> bool:
    """Return whether `key` is a single word of valid Unicode, which a tokenizer could match."""
    if not isinstance(key, str) or len(key) > MAX_WORD_LENGTH or key.split() != [key]:
        return False
    return key.isascii() or not any("\ud800" <= character <= "\udfff" for character in key)


def _choose_rules(wv: VectorStore, keys: list[str]) -> tuple[TextRules, bool]:
    """Return the rules that mirror the lookups of `wv`, and whether they convert text to lowercase."""
    vocabulary = wv.subwords.vocabulary
    if vocabulary.preprocessor:
        return wordpiece.mirror_preprocessor(vocabulary.preprocessor), vocabulary.preprocessor.lowercase
    ignores_case = not (vocabulary.is_hashed or vocabulary.ignores_spelling)
    lowercase = ignores_case and all(key == key.lower() for key in keys)
    is_turkic = get_key_cache(wv).casing.is_turkish
    return wordpiece.mirror_whitespace_split(not vocabulary.is_hashed, lowercase, is_turkic), lowercase


def _map_tokens_to_keys(wv: VectorStore, keys: list[str], rules: TextRules, lowercase: bool) -> dict[str, int]:
    """Map each whole-word token to the index of its key. The spellings of a phrase include one with a space."""
    vocabulary = wv.subwords.vocabulary
    preprocessor = vocabulary.preprocessor
    spellings = [(key, wv.key_to_index[key]) for key in keys]
    if preprocessor:  # A key that the preprocessor would respell must not displace one that it keeps.
        spellings.sort(key=lambda entry: preprocessor(entry[0]) != [entry[0]])
        phrases = preprocessor.phrase_table or ()
        spellings += [(key.replace(PHRASE_DELIMITER, " "), index) for key, index in spellings if key in phrases]
        if not preprocessor.keep_digits:  # Under a `token_pattern`, an initial `#` may be literal, as in a hashtag.
            for key, index in [entry for entry in spellings if "#" in entry[0]]:
                masked = key.replace("#", DIGIT_MASK)
                spellings += [(masked, index), (key[0] + masked[1:], index)]
    if not (lowercase or vocabulary.is_hashed):  # A lookup finds a key that differs only in case.
        variants = [form for key in keys[:_MAX_CASE_VARIANT_KEYS] for form in (key.lower(), key.capitalize())]
        queries = normalize_queries(wv, variants)
        is_single = np.diff(queries.offsets) == 1
        indices = queries.indices[queries.offsets[:-1][is_single]].tolist()
        spellings += [entry for entry in zip(compress(variants, is_single), indices, strict=True) if entry[1] >= 0]
    key_indices: dict[str, int] = {}
    for spelling, index in spellings:
        if token := rules.normalizer.normalize_str(spelling):
            key_indices.setdefault(token, index)
    return key_indices


def _select_pieces(words: list[str], alphabet: set[str]) -> list[str]:
    """Return every character in both positions, and the commonest prefixes and suffixes: at most one per word."""
    counts: Counter[str] = Counter()
    for word in words:
        lengths = range(2, min(len(word), _MAX_PIECE_LENGTH + 1))
        counts.update(word[:length] for length in lengths)
        counts.update(CONTINUATION_PREFIX + word[-length:] for length in lengths)
    for word in words:
        del counts[word]
    affixes = [piece for piece, count in counts.most_common(len(words)) if count >= _MIN_PIECE_KEYS]
    return [prefix + character for character in sorted(alphabet) for prefix in ("", CONTINUATION_PREFIX)] + affixes


def _synthesize_examples(words: list[str], pieces: list[str]) -> list[str]:
    """Generate OOV words: misspellings of `words`, and parts of them joined to each of `pieces`."""
    random = np.random.default_rng(0)
    pieces = pieces * _EXAMPLES_PER_PIECE
    examples = []
    draws = random.integers(len(words), size=len(pieces)).tolist(), random.integers(3, size=len(pieces)).tolist()
    for piece, donor, cut in zip(pieces, *draws, strict=True):
        word = words[donor]
        if piece.startswith(CONTINUATION_PREFIX):
            examples.append(word[: max(len(word) - cut, 1)] + piece.removeprefix(CONTINUATION_PREFIX))
        else:
            examples.append(piece + word[-2 - cut :])
    for word, fraction in zip(words, random.random(len(words)).tolist(), strict=True):
        cut = int(fraction * len(word))
        examples.append(word[:cut] + word[cut + 1 :])
    return examples


def _fit_piece_rows(wv: VectorStore, tokens: list[str], rows: np.ndarray, word_count: int, examples: list[str]) -> None:
    """Fit `rows[word_count:]`, so that the rows of each example's tokens sum to its unit vector."""
    tokenizer = wordpiece.build_tokenizer(tokens)
    token_ids: list[list[int]] = []
    targets = np.empty((len(examples), wv.vector_size), np.float32)
    with create_progress_bar("composing examples", len(examples), " words") as progress:
        for start in range(0, len(examples), _EXAMPLES_PER_BATCH):
            batch = examples[start : start + _EXAMPLES_PER_BATCH]
            vectors, found = lookup_vectors(wv, batch)
            targets[len(token_ids) : len(token_ids) + found.sum()] = normalize_rows(vectors[found])
            token_ids += [encoding.ids for encoding in tokenizer.encode_batch_fast(list(compress(batch, found)))]
            progress.update(len(batch))
    offsets = compute_offsets(list(map(len, token_ids)))
    ids = np.fromiter(chain.from_iterable(token_ids), np.int32, offsets[-1])
    ones, zeros = np.ones(len(ids), np.float32), np.zeros(len(ids), np.uint8)
    targets = targets[: len(token_ids)]
    targets -= sparse.csr_array((ones, ids, offsets), shape=(len(targets), len(rows))) @ rows
    index = filter_entries(WordSubwordIndex(offsets, ids - word_count, zeros, zeros, ones), ids >= word_count)
    fit_subword_vectors(index, targets, rows[word_count:], None, _RIDGE_PENALTY)


def build_static_model(wv: VectorStore) -> tuple["Tokenizer", np.ndarray]:
    """Return a tokenizer, and a matrix with a row for each token id. The unknown token has zeros."""
    keys = list(filter(_is_encodable, wv.index_to_key))
    if not keys:
        raise ValueError(f"a tokenizer needs keys that are strings without whitespace, but none of the {len(wv)} is")
    rules, lowercase = _choose_rules(wv, keys)
    key_indices = _map_tokens_to_keys(wv, keys, rules, lowercase)
    phrases = [token for token in key_indices if " " in token]
    words = [token for token in key_indices if " " not in token]
    vocabulary = wv.subwords.vocabulary
    pieces = []
    if len(vocabulary) and not vocabulary.ignores_spelling:
        alphabet = set("".join(words))
        rules = wordpiece.drop_other_characters(rules, alphabet)
        words = list(filter(None, vocabulary.get_spellings(words[:_MAX_FITTED_KEYS])))
        pieces = [piece for piece in _select_pieces(words, alphabet) if piece not in key_indices] if words else []

    tokens = [UNKNOWN_TOKEN, *key_indices, *pieces]
    word_count, indices = 1 + len(key_indices), np.array(list(key_indices.values()), np.int64)
    rows = np.zeros((len(tokens), wv.vector_size), np.float32)
    rows[1:word_count] = normalize_rows(np.asarray(wv.vectors[indices], np.float32))
    rows[1:word_count] *= compute_sif_weights(estimate_counts(wv), indices)[:, np.newaxis]
    if pieces:
        examples = [word for word in dict.fromkeys(_synthesize_examples(words, pieces)) if word not in key_indices]
        _fit_piece_rows(wv, tokens, rows, word_count, examples)
    return wordpiece.build_tokenizer(tokens, rules, phrases), rows
