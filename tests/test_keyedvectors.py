import copy
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gensim.corpora import Dictionary
from gensim.models import KeyedVectors, Phrases
from gensim.similarities import SparseTermSimilarityMatrix, WordEmbeddingSimilarityIndex
from gensim.similarities.annoy import AnnoyIndexer
from oracle import compose_expected_vector, get_assigned_words

from gensim_subword import SubwordKeyedVectors, SubwordWord2Vec

OOV_WORD = "governmentally"


@pytest.fixture
def wv(model):
    return model.wv


def save_and_load(wv, directory):
    wv.save(directory / "vectors")
    return SubwordKeyedVectors.load(directory / "vectors")


def test_oov_vectors_match_between_single_and_batch_lookups(wv):
    assert OOV_WORD in wv and not wv.has_index_for(OOV_WORD)
    np.testing.assert_allclose(wv[OOV_WORD], compose_expected_vector(wv, OOV_WORD), atol=1e-5)
    words = [f"{word}{suffix}" for word in wv.index_to_key for suffix in ("", *"abcdefghi")]
    np.testing.assert_array_equal(wv[words][::37], [wv[word] for word in words[::37]])
    assert np.linalg.norm(wv.get_vector(OOV_WORD, norm=True)) == pytest.approx(1)


@pytest.mark.parametrize("key", ["", "собака", "x" * 257, None, 10**9, 1.5])
def test_word_without_trained_subwords_raises_key_error(wv, key):
    assert key not in wv
    for query in (wv.__getitem__, wv.explain, lambda key: wv[["police", key]]):
        with pytest.raises(KeyError, match=r"no trained piece|segmented"):
            query(key)


@pytest.mark.parametrize("query", [{"positive": "собака"}, {"positive": ["police"], "negative": [("собака", 2.0)]}])
def test_most_similar_error_names_the_cause(wv, query):
    with pytest.raises(KeyError, match=r"собака.*no trained piece"):
        wv.most_similar(**query)


def test_oov_queries_match_gensim_on_the_same_vectors(wv):
    plain = KeyedVectors(wv.vector_size)
    plain.add_vectors([*wv.index_to_key, OOV_WORD], wv[[*wv.index_to_key, OOV_WORD]])
    words = ["police", OOV_WORD, "cricket"]
    for query, arguments in {
        "similarity": ("police", OOV_WORD),
        "distances": ("police", [OOV_WORD, "war"]),
        "n_similarity": (words, ["war"]),
        "get_mean_vector": (words,),
        "wmdistance": (words, ["war", "police"]),
        "relative_cosine_similarity": (OOV_WORD, "police"),
        "rank": ("police", OOV_WORD),
    }.items():
        np.testing.assert_allclose(getattr(wv, query)(*arguments), getattr(plain, query)(*arguments), atol=1e-5)
    for query, arguments in {
        "closer_than": (OOV_WORD, "police"),
        "doesnt_match": (words,),
        "most_similar_to_given": ("government", words),
    }.items():
        assert getattr(wv, query)(*arguments) == getattr(plain, query)(*arguments)
    for query in ("most_similar", "most_similar_cosmul"):
        actual, expected = (dict(getattr(instance, query)([OOV_WORD, "war"], ["police"])) for instance in (wv, plain))
        assert actual == pytest.approx(expected, abs=1e-5)
    assert wv.vectors_for_all(words).index_to_key == words
    assert {word for word, _ in wv.most_similar_cosmul(OOV_WORD, restrict_vocab=5)} == set(wv.index_to_key[:5])


@pytest.mark.parametrize("corpus_form", ["NFC", "NFD"])
def test_nfc_and_nfd_spellings_share_a_key(corpus_form):
    corpus = [unicodedata.normalize(corpus_form, "café cafés thé été").split()] * 6 + [["the\u0301", "thé"]]
    wv = SubwordWord2Vec(corpus, vector_size=8, segmenter="ngram").wv
    assert set(wv.index_to_key) == set(corpus[0]) and wv.get_vecattr("thé", "count") == 8
    for word in ("café", "caféine"):
        np.testing.assert_array_equal(wv[word], wv[unicodedata.normalize("NFD", word)])
        np.testing.assert_array_equal(*wv[[word, unicodedata.normalize("NFD", word)]])


def test_assigned_vectors_persist_through_saving_and_training(model, wv, lee, tmp_path):
    ones = np.ones(wv.vector_size, np.float32)
    wv.most_similar("police")
    wv["police"] = ones
    wv.add_vectors(["zzz", "war"], [-ones, -ones], extras={"origin": np.array([4, 4])})
    for instance in (wv, save_and_load(wv, tmp_path)):
        assert instance.most_similar([ones], topn=1) == [("police", pytest.approx(1))]
        assert instance.most_similar([-ones], topn=1) == [("zzz", pytest.approx(1))]
        assert instance.get_vecattr("zzz", "origin") == 4 and not np.allclose(instance["war"], -ones)
    model.train([*lee, ["zzz", "police"]], total_examples=len(lee) + 1, epochs=1, start_alpha=1e-4, end_alpha=1e-4)
    for word, start in (("police", ones), ("zzz", -ones)):
        assert np.allclose(wv[word], start, atol=0.2) and not np.array_equal(wv[word], start)
    assert model.syn1neg.shape == wv.vectors.shape


def test_assigned_outlier_does_not_move_other_words_in_training(model, wv, lee):
    wv["police"] = np.full(wv.vector_size, 3, np.float32)
    before = wv.vectors.copy()
    model.train(lee, total_examples=len(lee), epochs=1, start_alpha=0, end_alpha=0)
    assert np.median(np.abs(wv.vectors - before).max(axis=1)) < 0.005


def test_editing_subword_vectors_recomposes_all_but_assigned_vectors(wv):
    wv.vectors[wv.key_to_index["police"]] *= -1
    police, war = wv["police"].copy(), wv["war"].copy()
    wv.subword_vectors *= 2
    np.testing.assert_array_equal(wv[["police", "war"]], [police, 2 * war])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("lockf", [0.0, 1.0])
def test_intersect_assigns_vectors_and_locks(model, wv, lee, tmp_path, binary, lockf):
    pretrained = KeyedVectors(wv.vector_size)
    pretrained.add_vectors(["police", "absent"], np.full((2, wv.vector_size), 0.5, np.float32))
    pretrained.save_word2vec_format(tmp_path / "pretrained", binary=binary)
    wv.intersect_word2vec_format(tmp_path / "pretrained", lockf=lockf, binary=binary)
    assert (wv["police"] == 0.5).all() and not wv.has_index_for("absent")
    model.train(lee, total_examples=len(lee), epochs=1, start_alpha=1e-4, end_alpha=1e-4)
    assert np.allclose(wv["police"], 0.5, atol=0.2) and (wv["police"] == 0.5).all() == (lockf == 0)


def test_sorting_reorders_all_per_word_arrays(lee, tmp_path):
    model = SubwordWord2Vec(lee, vector_size=8, sorted_vocab=0, epochs=1)
    wv = model.wv

    def get_word_data():
        return wv["police"].tolist(), wv.explain("police"), model.syn1neg[wv.key_to_index["police"]].tolist()

    before = get_word_data()
    wv.sort_by_descending_frequency()
    order = list(wv.index_to_key)
    wv.sort_by_descending_frequency()
    assert get_word_data() == before and wv.index_to_key == order == save_and_load(wv, tmp_path).index_to_key
    assert order[0] == "the" and not get_assigned_words(wv)


def test_normalization_persists_and_applies_to_oov_words(wv, tmp_path):
    wv.unit_normalize_all()
    for instance in (wv, save_and_load(wv, tmp_path)):
        np.testing.assert_allclose(np.linalg.norm(instance[["police", OOV_WORD]], axis=1), 1, rtol=1e-6)
        assert instance.get_normed_vectors().dtype == np.float32


@pytest.mark.parametrize(("name", "binary"), [("vectors.txt", False), ("vectors.bin.gz", True)])
def test_word2vec_export_round_trips(wv, tmp_path, name, binary):
    wv.save_word2vec_format(tmp_path / name, binary=binary)
    for cls in (KeyedVectors, SubwordKeyedVectors):
        loaded = cls.load_word2vec_format(tmp_path / name, binary=binary)
        np.testing.assert_array_equal(loaded[wv.index_to_key], wv.vectors)
        assert OOV_WORD not in loaded
    np.testing.assert_array_equal(save_and_load(loaded, tmp_path).vectors, loaded.vectors)


def test_export_rejects_key_with_space_before_writing(wv, tmp_path):
    wv["new york"] = wv["police"]
    with pytest.raises(ValueError, match="'new york'"):
        wv.save_word2vec_format(tmp_path / "vectors", tmp_path / "counts")
    assert not list(tmp_path.iterdir())


def test_loading_keeps_nfc_and_nfd_keys_and_drops_duplicates(tmp_path):
    (tmp_path / "v").write_text("4 2\ncaf\u00e9 1 0\ncafe\u0301 0 1\ntea 1 1\ntea 2 2\n", "utf-8")
    wv = SubwordKeyedVectors.load_word2vec_format(tmp_path / "v")
    wv.save_safetensors(tmp_path / "safe")
    wv.save_word2vec_format(tmp_path / "again")
    again = SubwordKeyedVectors.load_word2vec_format(tmp_path / "again")
    for instance in (wv, save_and_load(wv, tmp_path), SubwordKeyedVectors.load_safetensors(tmp_path / "safe"), again):
        assert instance.index_to_key == ["caf\u00e9", "cafe\u0301", "tea"]
        assert instance[instance.index_to_key].tolist() == [[1, 0], [0, 1], [1, 1]]


@pytest.mark.filterwarnings("error")
def test_zero_vector_gives_finite_similarities(wv):
    nearest = [word for word, _ in wv.most_similar("police")]
    wv["<pad>"] = np.zeros(wv.vector_size)
    np.testing.assert_allclose(wv.get_mean_vector(["<pad>", "police"]), wv.get_vector("police", norm=True) / 2)
    assert [word for word, _ in wv.most_similar("police")] == nearest
    for result in (
        wv.get_normed_vectors(),
        wv.distances("police"),
        wv.distances("<pad>"),
        wv.distances("police", ["<pad>"]),
        wv.most_similar("police", topn=None),
        wv.most_similar_cosmul("police", topn=None),
        wv.n_similarity(["<pad>"], ["police"]),
        [score for score, _ in wv.rank_by_centrality(["<pad>", "police", "war"])],
    ):
        assert np.isfinite(result).all()


def test_integer_keys_export_once_each(tmp_path):
    wv = SubwordWord2Vec([[0, 0, 2, 1]] * 5, vector_size=4).wv
    wv.save_word2vec_format(tmp_path / "nodes")
    np.testing.assert_array_equal(KeyedVectors.load_word2vec_format(tmp_path / "nodes")[["0", "1", "2"]], wv[[0, 1, 2]])


@pytest.mark.slow
def test_gensim_similarity_indexes_accept_oov_words(lee):
    model = SubwordWord2Vec(Phrases(lee, min_count=5)[lee], vector_size=16, epochs=2, workers=1)
    assert model.wv.has_index_for("prime_minister")
    terms = Dictionary([[OOV_WORD, *model.wv.index_to_key]])
    index = WordEmbeddingSimilarityIndex(model.wv)
    assert SparseTermSimilarityMatrix(index, terms, nonzero_limit=2).matrix.nnz > len(terms)
    exact = model.wv.most_similar(OOV_WORD, topn=1)[0][0]
    assert next(iter(index.most_similar(OOV_WORD)))[0] == exact
    assert exact in dict(model.wv.most_similar(OOV_WORD, indexer=AnnoyIndexer(model, 20)))


@pytest.mark.slow
def test_concurrent_lookups_match_batch_lookup(lee):
    wv = SubwordWord2Vec(lee, vector_size=16, epochs=1, composition="mtx").wv
    words = [f"{word}ish" for word in wv.index_to_key]
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_array_equal(list(pool.map(wv.get_vector, words)), wv[words])


def test_adding_to_a_copy_leaves_the_original_unchanged(wv):
    other = copy.copy(wv)
    other["zzz"] = wv["police"]
    assert other.explain("zzz").is_assigned and not other.explain("police").is_assigned
    assert len(wv.index_to_key) == len(wv.vectors) == len(other) - 1


def test_removing_keys_in_place_raises_value_error(wv):
    wv.index_to_key, wv.key_to_index, wv.vectors = ["police"], {"police": 0}, wv[["police"]]
    with pytest.raises(ValueError, match="vectors_for_all"):
        wv.explain("police")


@pytest.mark.parametrize(("first", "second"), [("Police", "war"), ("POLICE", "War"), ("police", "WAR")])
def test_ranking_queries_treat_case_variants_as_their_keys(wv, first, second):
    plain = KeyedVectors(wv.vector_size)
    plain.add_vectors(wv.index_to_key, wv.vectors)
    assert wv.closer_than(first, second) == plain.closer_than("police", "war")
    assert wv.rank(first, second) == plain.rank("police", "war")
    expected = plain.relative_cosine_similarity("police", "war")
    assert wv.relative_cosine_similarity(first, second) == pytest.approx(expected, abs=1e-6)


def test_contains_does_not_raise(wv):
    assert ["police"] not in wv and ("police", []) not in wv
    wv.vectors -= wv.vectors.mean(axis=0)
    assert "police" in wv and "Police" in wv and OOV_WORD not in wv
