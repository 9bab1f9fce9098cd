import itertools
import unicodedata
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gensim_subword import SubwordWord2Vec
from gensim_subword.kernels.pieces import PieceRules
from gensim_subword.pieces.counting import count_subwords
from gensim_subword.segmenters import NgramSegmenter

words = st.text(st.characters() | st.sampled_from("ab <>▁\0\ud800"), min_size=1, max_size=12)


def split_at_hyphens(word):
    return word.split("-")


def build_vectors(vocabulary, segmenter=split_at_hyphens, **options):
    model = SubwordWord2Vec(segmenter=segmenter, vector_size=4, min_count=1, **options)
    model.build_vocab([vocabulary])
    return model.wv


def list_texts(wv, word):
    return [piece.text for piece in wv.explain(word)]


def test_subword_rows_differ_by_word_boundary():
    wv = build_vectors(["ly-ly-ly", "ly", "<ly-ly>-x"])
    rows = [piece.row for word in wv.index_to_key for piece in wv.explain(word)]
    assert len(rows) == len(set(rows)) == 9


def test_word_token_is_added_only_to_multi_piece_words():
    wv = build_vectors(["un-kind", "kind"])
    assert [(piece.text, piece.tag, piece.position) for piece in wv.explain("un-kind")] == [
        ("un", None, 0),
        ("kind", None, 1),
        ("un-kind", "WORD", 2),
    ]
    assert list_texts(wv, "kind") == ["kind"]
    assert list_texts(build_vectors(["un-kind"], word_token=False), "un-kind") == ["un", "kind"]


def test_positions_are_clipped_to_the_table():
    word = "-".join("x" * 30)
    wv = build_vectors([word], position="pp")
    assert max(piece.position for piece in wv.explain(word)) == len(wv.position_vectors) - 1


def test_unknown_piece_falls_back_to_longest_known_subwords():
    wv = build_vectors(["un-kind-ly", "k-in-d", "ness"])
    assert list_texts(wv, "unkindness-ly") == ["un", "kind", "ness", "ly"]
    assert list_texts(wv, "яkindя") == ["kind"]


def test_ngram_fallback_applies_only_to_uncovered_characters():
    wv = build_vectors(["abcd", "x"], NgramSegmenter(3, 3))
    assert list_texts(wv, "abcdx") == ["ab", "abc", "bcd", "x"]


@pytest.mark.parametrize("segmenter", ["bpe", "hybrid", "ngram", list])
@given(vocabulary=st.lists(words, min_size=1, max_size=6))
def test_training_and_lookup_segment_identically(segmenter, vocabulary):
    wv = build_vectors(vocabulary, segmenter)
    for word in wv.index_to_key:
        assert [piece.row for piece in wv.explain(word)] == wv.subwords.vocabulary.build_index([word]).rows.tolist()
        if segmenter in ("bpe", list):
            pieces = [piece.text for piece in wv.explain(word) if piece.tag != "WORD"]
            assert "".join(pieces) == unicodedata.normalize("NFC", word)


def test_new_pairs_of_known_chinese_characters_have_vectors():
    characters = [chr(0x4E00 + number) for number in range(1000)]
    wv = build_vectors([first + second for first, second in itertools.pairwise(characters)], "hybrid")
    known = {text for word in wv.index_to_key for text in list_texts(wv, word) if len(text) == 1}
    assert len(known) > 500 and all(character * 2 in wv for character in known)


def test_single_word_update_adds_subwords(model):
    model.build_vocab([["привет"] * 5], update=True)
    assert "приветы" in model.wv


def test_characters_outside_the_bpe_sample_get_rows():
    model = SubwordWord2Vec(vector_size=2)
    model.build_vocab_from_freq({f"word{number}": 9 for number in range(31_000)} | {"天気予報": 5})
    assert [piece.text for piece in model.wv.explain("予天")] == ["予", "天"]


def test_fallback_searches_a_bounded_length():
    """The bound keeps the lookup of a long unknown piece linear in its length."""
    wv = build_vectors(["a" * 20 + "-" + "b" * 21])
    assert list_texts(wv, "я" + "a" * 20 + "я" * 229) == ["a" * 20]
    assert "я" + "b" * 21 + "я" not in wv


@pytest.mark.parametrize("workers", [1, 3, 32])
def test_subword_counts_match_a_counter_for_any_thread_count(workers):
    random = np.random.default_rng(0)
    words = list(dict.fromkeys("".join(random.choice(list("abcä"), random.integers(1, 9))) for _ in range(1500)))
    segmenter, key_count = NgramSegmenter(2, 4), 300
    batches = [segmenter.segment_many(words[start : start + 20]) for start in range(0, len(words), 20)]
    token_counts = random.integers(1, 5, len(words)) * (np.arange(len(words)) >= key_count)
    expected = {}
    for word, token_count in zip(words, token_counts, strict=True):
        marked = f"<{word}>"
        ngrams = (
            marked[start : start + size]
            for start in range(len(word) + 1)
            for size in (2, 3, 4)
            if start + size <= len(marked)
        )
        for ngram in dict.fromkeys(ngrams):
            expected[ngram] = np.add(expected.get(ngram, 0), (1, token_count)).tolist()

    rules = PieceRules(word_token=False, tags_in_names=False, tags_as_positions=False, weight_exponent=0.0)
    counts = count_subwords(batches[:15], batches[15:], token_counts[key_count:], rules, workers)
    text, offsets, kinds = counts.names
    names = [
        "<" * (kind & 1) + text[start:end].tobytes().decode() + ">" * (kind >> 1)
        for (start, end), kind in zip(pairwise(offsets), kinds.tolist(), strict=True)
    ]
    assert names == list(expected)
    assert np.column_stack([counts.word_counts, counts.rare_token_counts]).tolist() == list(expected.values())
    in_keys = [any(name in f"<{word}>" for word in words[:key_count]) for name in names]
    assert in_keys == [index < counts.key_subword_count for index in range(len(names))]
