"""Packed strings must behave as the list that they were made from."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gensim_subword._util.strings import (
    PackedStrings,
    append_strings,
    encode_code_points,
    pack_tokens,
    reorder_tokens,
    take_tokens,
)
from gensim_subword.kernels.strings import find_tokens
from gensim_subword.preprocessing import read_corpus

STRINGS = st.lists(st.text(st.sampled_from("ab\n\0ä日😀\ud83d\ude00"), max_size=4), max_size=8)


@given(STRINGS, st.data())
def test_indexing_and_iteration_match_the_list(strings, data):
    packed = pickle.loads(pickle.dumps(pack_tokens(strings)))
    selection = data.draw(st.slices(len(strings)))
    assert isinstance(packed, PackedStrings)
    assert list(packed) == [packed[index - len(strings)] for index in range(len(strings))] == strings
    assert list(packed[selection]) == strings[selection]
    assert packed == strings == pack_tokens(strings)
    assert packed != pack_tokens([*strings, ""])
    with pytest.raises(IndexError):
        packed[len(strings)]


@given(STRINGS, STRINGS, st.randoms())
def test_operations_match_those_on_the_list(strings, others, random):
    packed = pack_tokens(strings)
    indices = np.array(random.sample(range(len(strings)), len(strings) // 2), int)
    assert list(reorder_tokens(packed, indices)) == [strings[index] for index in indices]
    assert list(take_tokens(packed, np.sort(indices))) == [strings[index] for index in sorted(indices)]
    assert list(append_strings(packed, others)) == strings + others
    assert encode_code_points(packed)[0].tolist() == [ord(character) for text in strings for character in text]
    index = {text: 7 * number for number, text in enumerate(others)}
    assert find_tokens(index, packed).tolist() == [index.get(text, -1) for text in strings]


def test_operations_span_several_batches():
    strings = [f"ä{number}" for number in range(40_000)]
    packed = pack_tokens(strings)
    assert list(PackedStrings.from_utf8(packed.text, packed.offsets)) == strings
    assert list(reorder_tokens(packed, np.arange(len(strings))[::-1])) == strings[::-1]


@pytest.mark.parametrize("other", [1, ("a",), b"a", np.str_("a")])
def test_tokens_of_other_types_are_not_packed(other):
    tokens = ["a", other]
    assert pack_tokens(tokens) is tokens


def test_halves_of_a_character_in_two_tokens_are_rejected(tmp_path):
    (tmp_path / "corpus.txt").write_bytes(b"voil\xc3 \xa4 text\n")
    with pytest.raises(ValueError, match="UTF-8"):
        read_corpus(tmp_path / "corpus.txt")
