import io
import pickle
from collections import Counter

import pytest
import sentencepiece
from gensim.models.fasttext_inner import compute_ngrams
from hypothesis import given
from hypothesis import strategies as st

from gensim_subword import SubwordWord2Vec
from gensim_subword.segmenters import BPESegmenter, HybridSegmenter, NgramSegmenter, Piece, Segmenter

words = st.text(st.characters() | st.sampled_from("ethingA ▁\0\t\n\ud800ﬁ²\u200b\u0301"), max_size=16)


def list_texts(segmenter, word):
    return [piece.text for piece in segmenter.segment(word)]


@pytest.fixture(scope="module")
def counts(lee):
    return Counter(word for story in lee for word in story)


@pytest.fixture(scope="module")
def external_model(lee, tmp_path_factory):
    """Like BPEmb's: it normalizes and folds case."""
    model = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 500, "normalization_rule_name": "nmt_nfkc_cf", "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=map(" ".join, lee), model_writer=model, **options)
    path = tmp_path_factory.mktemp("bpe") / "outside.model"
    path.write_bytes(model.getvalue())
    return path


@pytest.fixture(scope="module", params=["fitted", "from a file"])
def bpe(request, counts, external_model):
    return BPESegmenter().fit(counts) if request.param == "fitted" else BPESegmenter.from_file(external_model)


@given(st.lists(words, max_size=4))
def test_bpe_pieces_join_to_the_word_alone_and_in_a_batch(bpe, batch):
    segmentation = bpe.segment_many(batch)
    for index, word in enumerate(batch):
        assert "".join(list_texts(bpe, word)) == word and all(list_texts(bpe, word))
        assert segmentation.get_pieces(index) == bpe.segment(word)


@pytest.fixture(scope="module")
def fitted_bpe(counts):
    return BPESegmenter().fit({**counts, "aaaaaaa": 99, "äitiä": 99, "a b": 99, "日本語": 99})


def split_with_sentencepiece(segmenter, batch):
    processor = sentencepiece.SentencePieceProcessor(model_proto=segmenter.to_state()["model"])
    return [
        [piece.replace("▁", " ") for piece in (first[1:], *others) if piece]
        for first, *others in processor.encode(batch, out_type=str)
    ]


@given(st.lists(st.text("aaaeinthgä 日本語ж😀", min_size=1, max_size=20), min_size=1, max_size=4))
def test_fitted_bpe_matches_sentencepiece_on_repeated_and_unknown_characters(fitted_bpe, batch):
    assert [list_texts(fitted_bpe, word) for word in batch] == split_with_sentencepiece(fitted_bpe, batch)


def test_fitted_bpe_matches_sentencepiece_on_words(fitted_bpe, counts):
    assert fitted_bpe._merges is not None  # Otherwise sentencepiece would be compared with itself.
    batch = [*counts, *(word[::-1] for word in counts)]
    segmentation = fitted_bpe.segment_many(batch)
    pieces = [[piece.text for piece in segmentation.get_pieces(index)] for index in range(len(batch))]
    assert pieces == split_with_sentencepiece(fitted_bpe, batch)


def test_restricted_bpe_segments_remaining_words_identically(bpe, counts):
    kept = {word.title(): count for word, count in counts.most_common(300)} | dict(counts.most_common(200))
    restricted = bpe.restrict_to_words(kept)
    assert list(map(restricted.segment, kept)) == list(map(bpe.segment, kept))
    assert sum(len(restricted.segment(word)) for word in counts) > sum(len(bpe.segment(word)) for word in counts)


def test_from_file_matches_sentencepiece(external_model, counts):
    processor = sentencepiece.SentencePieceProcessor(model_file=str(external_model))
    segmentation = pickle.loads(pickle.dumps(BPESegmenter.from_file(external_model))).segment_many(list(counts))
    for index, word in enumerate(counts):
        expected = [piece.lstrip("▁") for piece in processor.encode(word, out_type=str) if piece != "▁"]
        assert [piece.text for piece in segmentation.get_pieces(index)] == expected


@pytest.mark.parametrize("contents", [b"", b"the\t-1.5\n"])
def test_invalid_model_file_error_names_the_path(tmp_path, contents):
    (tmp_path / "en.vocab").write_bytes(contents)
    with pytest.raises(ValueError, match=r"en\.vocab is not a sentencepiece model"):
        BPESegmenter.from_file(tmp_path / "en.vocab")


def test_vocab_size_is_an_upper_bound_and_fitting_is_silent(counts, capfd):
    assert list_texts(BPESegmenter(30_000).fit(counts), "government") == ["government"]
    assert list_texts(BPESegmenter(1).fit(counts), "war") == ["w", "a", "r"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("segmenter", [BPESegmenter(), HybridSegmenter()])
def test_unfitted_segmenter_raises(segmenter):
    with pytest.raises(RuntimeError, match=r"fit\(word_counts\)"):
        segmenter.segment("word")


@given(st.text(st.characters(codec="utf-8", exclude_characters="<>"), min_size=1, max_size=12))
def test_ngrams_match_fasttext(word):
    assert Counter(list_texts(NgramSegmenter(), word)) == Counter(
        gram.strip("<>") for gram in compute_ngrams(word, 3, 6)
    )


def test_a_subclass_is_fitted_once_and_saved_with_the_model(lee):
    class Stems(Segmenter):
        gives_tags = True

        def fit(self, word_counts):
            self.fits = getattr(self, "fits", 0) + 1
            return self

        def segment(self, word):
            return [Piece(word[:5], "ROOT"), Piece(word[5:], "SUFFIX")]

    segmenter = Stems()
    for _ in range(2):
        model = SubwordWord2Vec(lee[:20], segmenter=segmenter, morph_tags=True, vector_size=4)
    assert segmenter.fits == 1
    assert pickle.loads(pickle.dumps(model)).wv.explain("policez")[0][:2] == ("polic", "ROOT")


def test_overriding_builtin_segment_raises():
    with pytest.raises(TypeError, match="subclass Segmenter"):
        type("Lowering", (BPESegmenter,), {"segment": lambda self, word: [Piece(word.lower())]})


@pytest.mark.parametrize("result", ["word", None, [1]])
def test_segmenter_function_must_return_strings(result):
    with pytest.raises(TypeError, match="list of strings; for 'word'"):
        SubwordWord2Vec([["word"]], min_count=1, segmenter=lambda _: result)
