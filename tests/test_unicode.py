import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from gensim_subword._util.unicode import normalize_nfc_batch

# Combining marks, Hangul jamo, a two-part Tamil vowel, and characters that NFC replaces.
characters = st.sampled_from("aeä\n\u0301\u0323\u1100\u1161\u0bc6\u0bbe\u212b\u0958\u037eж") | st.characters()


@given(st.lists(st.text(characters, max_size=4), max_size=3))
def test_batch_normalization_matches_unicodedata(words):
    padded = ["é"] * 3000 + words
    assert list(normalize_nfc_batch(padded)) == [unicodedata.normalize("NFC", word) for word in padded]
