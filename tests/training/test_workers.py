"""`workers=None` follows the CPUs of the running process and the size of the corpus."""

import os
import pickle
import threading

import numpy as np
import pytest
from gensim.models import Word2Vec
from gensim.test.utils import datapath

from gensim_subword import SubwordKeyedVectors, SubwordWord2Vec
from gensim_subword.training import cpu

SMALL_MODEL = {"vector_size": 24, "epochs": 1}


@pytest.fixture
def set_cpu_count(monkeypatch):
    return lambda count: monkeypatch.setattr("joblib.cpu_count", lambda: count)


@pytest.fixture
def training_threads(monkeypatch):
    """The thread count of each epoch."""
    counts, run_threads = [], cpu._run_threads

    def count_trainers(trainers, *arguments):
        counts.append(len(trainers))
        return run_threads(trainers, *arguments)

    monkeypatch.setattr(cpu, "_run_threads", count_trainers)
    return counts


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the platform has no affinity masks")
def test_default_follows_the_affinity_mask():
    model, allowed = SubwordWord2Vec(), os.sched_getaffinity(0)
    assert 1 <= model.workers <= len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert model.workers == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(("workers", "expected"), [(None, 6), (2, 2)])
def test_default_is_resolved_after_loading(set_cpu_count, lee, tmp_path, workers, expected):
    set_cpu_count(3)
    model = SubwordWord2Vec(lee[:20], workers=workers, **SMALL_MODEL)
    model.save(tmp_path / "model")
    pickled = pickle.dumps(model)
    set_cpu_count(6)
    assert SubwordWord2Vec.load(tmp_path / "model").workers == pickle.loads(pickled).workers == expected


@pytest.mark.parametrize(
    ("workers", "token_count", "expected"), [(None, 60_000, 1), (None, 150_000, 3), (None, 400_000, 4), (5, 60_000, 5)]
)
def test_only_the_default_is_limited_by_the_corpus_size(
    set_cpu_count, training_threads, workers, token_count, expected
):
    set_cpu_count(4)
    sentences = np.random.default_rng(0).integers(500, size=(token_count // 100, 100)).tolist()
    SubwordWord2Vec(sentences, workers=workers, segmenter=None, **SMALL_MODEL)
    assert training_threads == [expected]


def test_workers_can_be_reset_to_the_default(set_cpu_count):
    set_cpu_count(7)
    model = SubwordWord2Vec(workers=2)
    model.workers = None
    assert model.workers == 7


@pytest.mark.parametrize("workers", [0, -1, 1.5, "all"])
def test_invalid_workers_are_rejected(lee, workers):
    with pytest.raises(ValueError, match="workers must be"):
        SubwordWord2Vec(workers=workers)
    with pytest.raises(ValueError, match="workers must be"):
        SubwordKeyedVectors.from_keyed_vectors(Word2Vec(lee[:5], epochs=1).wv, workers=workers)


def test_vocabulary_and_initial_vectors_do_not_depend_on_workers(tmp_path):
    """The text spans several blocks, and its words several batches and shards."""
    path, thread_count = tmp_path / "text.txt", threading.active_count()
    with open(datapath("head500.noblanks.cor"), "rb") as file:
        path.write_bytes(file.read() * 2)
    models = [SubwordWord2Vec(workers=workers, **SMALL_MODEL) for workers in (1, 12)]
    for model in models:
        model.build_vocab(corpus_file=path)
    first, second = (model.wv for model in models)
    assert first.index_to_key == second.index_to_key
    np.testing.assert_array_equal(first.vectors, second.vectors)
    np.testing.assert_array_equal(first.subword_vectors, second.subword_vectors)
    assert threading.active_count() == thread_count
