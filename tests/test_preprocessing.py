import pickle
import unicodedata

import pytest
from gensim.test.utils import datapath
from hypothesis import given
from hypothesis import strategies as st

from gensim_subword import Preprocessor, SubwordWord2Vec
from gensim_subword.preprocessing import preprocess_text, read_corpus


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“In 1984,” Win\u00adston didn't\u200bsay—B2B_x.", "in #### winston didn t say b#b_x"),
        ("हिन्दी भाषा। २०२०", "हिन्दी भाषा ####"),
        ("\u200fשָׁלוֹם, ΟΔΟΣ ❤️", unicodedata.normalize("NFC", "שָׁלוֹם οδος ❤️")),
        (unicodedata.normalize("NFD", "İzmir ≠ Ärger IRIS"), "izmir ärger iris"),
    ],
)
def test_preprocess_text_normalizes_and_splits(text, expected):
    assert preprocess_text(text) == expected.split()


def test_turkish_keeps_dotless_i_and_suffixes():
    assert preprocess_text("ISPARTA'NIN İli", turkish=True) == ["ıspartanın", "ili"]


@given(st.text(st.characters(max_codepoint=0x2FF)))
def test_preprocessing_is_idempotent(text):
    assert preprocess_text(" ".join(preprocess_text(text))) == preprocess_text(text)


def test_directory_is_read_recursively_in_name_order(tmp_path):
    (tmp_path / "b").mkdir()
    for name, text in {"b/part": "Three.", "a": "\ufeffOne, two\r\n...\r\n", ".hidden": "no"}.items():
        (tmp_path / name).write_bytes(text.encode())
    assert list(read_corpus(tmp_path)) == [["One,", "two"], ["..."], ["Three."]]
    assert list(read_corpus(tmp_path, preprocess=True)) == [["one", "two"], ["three"]]


def test_text_directory_skips_spark_bookkeeping_but_not_other_underscore_names(tmp_path):
    (tmp_path / "_temporary").mkdir()
    for name in ("_intro.txt", "part-0", "_temporary/part-0", "_SUCCESS", "_committed_1"):
        (tmp_path / name).write_text(name)
    assert list(read_corpus(tmp_path)) == [["_intro.txt"], ["part-0"]]


@pytest.mark.parametrize("preprocess", [False, Preprocessor(phrases=True)])
def test_unpickled_corpus_trains_the_same_model(preprocess):
    corpus = read_corpus(datapath("lee_background.cor"), preprocess)
    copy = pickle.loads(pickle.dumps(corpus))
    assert list(copy) == list(corpus)
    first, second = (SubwordWord2Vec(source, epochs=1, workers=1) for source in (corpus, copy))
    assert first.preprocessor == second.preprocessor
    assert (first.wv.vectors == second.wv.vectors).all()
