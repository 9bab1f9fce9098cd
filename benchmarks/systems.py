"""Train one system in a new process, which isolates its peak memory and avoids fastText's failures on reuse."""

import inspect
import multiprocessing
import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from workspace import HYPERPARAMETERS, get_shuffled_path


class TrainingCost(NamedTuple):
    seconds: float
    epoch_seconds: float
    """The part of `seconds` that the epochs took, or NaN for fastText."""
    peak_megabytes: float
    vectors: np.ndarray
    """Those of the requested words, with zeros for a word that has none."""


def _get_peak_megabytes() -> float:
    """Read the peak from /proc, since a child process inherits its parent's `ru_maxrss`."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _train_fasttext(corpus: Path, save_path: Path | None, words: list[str], options: dict[str, Any]) -> TrainingCost:
    import fasttext

    fasttext_names = {"vector_size": "dim", "epochs": "epoch", "sample": "t", "workers": "thread"}
    start_time = time.perf_counter()
    model = fasttext.train_unsupervised(
        str(corpus), verbose=0, **{fasttext_names[key]: options[key] for key in options}
    )
    seconds, peak_megabytes = time.perf_counter() - start_time, _get_peak_megabytes()
    if save_path:
        model.save_model(f"{save_path}.partial")
        os.replace(f"{save_path}.partial", save_path)
    return TrainingCost(seconds, np.nan, peak_megabytes, np.array(list(map(model.get_word_vector, words))))


def _train_gensim_model(
    system: str, corpus: Path, save_path: Path | None, words: list[str], options: dict[str, Any]
) -> TrainingCost:
    if checkout := options.pop("checkout", None):
        checkout = checkout.resolve()
        sys.path.insert(0, str(checkout))

    from gensim.models import FastText, Word2Vec
    from gensim.test.utils import common_texts, datapath

    from gensim_subword import SubwordWord2Vec

    if checkout and not Path(inspect.getfile(SubwordWord2Vec)).is_relative_to(checkout):
        raise RuntimeError(f"gensim_subword was imported from elsewhere than {checkout}")
    model_class = {"gensim Word2Vec": Word2Vec, "gensim FastText": FastText, "ours": SubwordWord2Vec}[system]
    source: dict[str, Any] = {"corpus_file": str(corpus)}
    if options.pop("from_lists", False):
        with corpus.open(encoding="utf-8") as lines:
            source = {"sentences": [line.split() for line in lines]}
    if model_class is SubwordWord2Vec:  # Warm up the JIT cache.
        model_class(common_texts, **options | {"min_count": 1, "epochs": 1})
        model_class(corpus_file=datapath("lee_background.cor"), **options | {"epochs": 1})
    start_time = time.perf_counter()
    model = model_class(**source, **{"sg": 1} | options)
    seconds, peak_megabytes = time.perf_counter() - start_time, _get_peak_megabytes()
    if save_path:
        model.save(str(save_path))
    if model_class is SubwordWord2Vec:
        vectors = model.wv.lookup(words)[0]
    else:
        vectors = np.array([model.wv[word] if word in model.wv else np.zeros(model.vector_size) for word in words])
    return TrainingCost(seconds, model.total_train_time, peak_megabytes, vectors)


def measure_training(
    system: str,
    corpus: Path,
    save_path: Path | None = None,
    environment: dict[str, str] | None = None,
    words: Sequence[str] = (),
    **options: Any,
) -> TrainingCost:
    """Time the whole training call of "ours", "fastText", "gensim Word2Vec" or "gensim FastText".

    Apart from `options`, each trains skip-gram with its own defaults, on two threads. The peers get shuffled lines.
    """
    if system != "ours":
        corpus = get_shuffled_path(corpus)
    train = _train_fasttext if system == "fastText" else partial(_train_gensim_model, system)
    options = {"workers": HYPERPARAMETERS["workers"]} | options
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, environment or {}), ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(train, corpus, save_path, list(words), options).result()


def get_fasttext_path(corpus: Path, epochs: int = 5) -> Path:
    return corpus.with_suffix(f".{epochs}-epochs.fasttext.bin")


def load_fasttext_vectors(corpus: Path, epochs: int = 5) -> Any:
    """Load fastText's vectors for `corpus`, training them first if they are not cached."""
    from gensim.models.fasttext import load_facebook_vectors

    path = get_fasttext_path(corpus, epochs)
    if not path.exists():
        measure_training("fastText", corpus, path, epochs=epochs)
    return load_facebook_vectors(str(path))


def load_default_vectors(corpus: Path) -> Any:
    """Load the vectors of a default `SubwordWord2Vec` for `corpus`, training them first if they are not cached."""
    from gensim_subword import SubwordKeyedVectors, SubwordWord2Vec

    path = corpus.with_suffix(".wv")
    if not path.exists():
        SubwordWord2Vec(corpus_file=str(corpus)).wv.save(path)
    return SubwordKeyedVectors.load(path)
