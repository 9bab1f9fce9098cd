"""The systems that a study compares: the paper's labels, baselines, custom configurations and existing vectors."""

import fnmatch
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.models.word2vec import MAX_WORDS_IN_BATCH

import gensim_subword
from gensim_subword._util.files import PathLike
from gensim_subword._util.threads import resolve_workers
from gensim_subword.config import DEFAULT_ALPHA, LABELS, PAPER_LABELS, get_label_arguments
from gensim_subword.corpus.encoding import EncodedCorpus
from gensim_subword.evaluation.vector_files import load_vectors
from gensim_subword.model import SubwordWord2Vec
from gensim_subword.segmenters import Segmenter, SupervisedSegmenter
from gensim_subword.study.corpus import StudyCorpus
from gensim_subword.study.store import compute_digest, compute_file_digest

type Arguments = Mapping[str, Any]

BASELINES = ("sgns", "ft", "default", "random")
_GENSIM_BASELINES: dict[str, tuple[Any, dict[str, Any]]] = {
    "sgns": (Word2Vec, {"sg": 1}),
    "ft": (FastText, {"sg": 1}),
    "random": (Word2Vec, {}),
}
_RESERVED_ARGUMENTS = {"sentences", "corpus_file", "seed", "workers", "checkpoint"}

SHARED_SETTINGS = ("vector_size", "epochs", "window", "negative", "sample", "min_count")
_PAPER_SETTINGS = {name: get_label_arguments(PAPER_LABELS[0])[name] for name in SHARED_SETTINGS}
_PAPER_BASELINE_ALPHA = {"sgns": 0.025, "ft": 0.05}
_SAMPLE_BY_WORD_LIMIT = {3_000_000: 1e-3, 100_000_000: 1e-4}
"""`sample` for corpora below each word count. The paper's value discards most of a small corpus."""


@dataclass(frozen=True)
class StudyConfig:
    """The hyperparameters that a study's models share, so that they differ only in what is compared."""

    overrides: Arguments
    alpha: float | None
    """The AdaGrad learning rate of the labels, or None for the default."""
    use_paper_settings: bool
    count_words: Callable[[], int]
    """Called only if `sample` depends on the size of the corpus."""

    @cached_property
    def shared(self) -> dict[str, Any]:
        shared = {**_PAPER_SETTINGS, **self.overrides}
        if not self.use_paper_settings and "sample" not in self.overrides:
            word_count = self.count_words()
            samples = (sample for limit, sample in _SAMPLE_BY_WORD_LIMIT.items() if word_count < limit)
            shared["sample"] = next(samples, shared["sample"])
        return shared

    def get_arguments(self, label: str) -> dict[str, Any]:
        """Return the shared hyperparameters, with the learning rate for `label`."""
        if label in _PAPER_BASELINE_ALPHA:
            alpha = _PAPER_BASELINE_ALPHA[label] if self.use_paper_settings else DEFAULT_ALPHA["sgd"]
        elif label not in LABELS:
            return self.shared
        elif self.alpha is not None:
            alpha = self.alpha
        elif self.use_paper_settings or label.startswith("charn."):
            # The paper's rate undertrains on a small corpus, but a word's many n-grams overshoot at a higher one.
            alpha = get_label_arguments(label)["alpha"]
        else:
            alpha = DEFAULT_ALPHA["adagrad"]
        return {**self.shared, "alpha": alpha}


def expand_labels(patterns: str | Iterable[str], has_gold: bool) -> list[str]:
    """Return the labels that match the glob `patterns`. `paper` expands to the paper's 60 labels.

    Unless `has_gold`, a pattern skips the supervised `sms` labels, provided that it matches others.
    """
    labels: list[str] = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        canonical_pattern = pattern.replace("w+", "ww")
        matches = PAPER_LABELS if pattern == "paper" else fnmatch.filter((*LABELS, *BASELINES), canonical_pattern)
        if not matches:
            raise ValueError(
                f"no label matches {pattern!r}: give labels such as bpe.ww.pp.mtx, patterns such as 'bpe.*', "
                f"paper for the paper's 60, or one of {', '.join(BASELINES)}"
            )
        labels += [label for label in matches if has_gold or not label.startswith("sms.")] or matches
    return list(dict.fromkeys(labels))


@dataclass(frozen=True)
class System:
    """A model configuration or a file of existing vectors.

    `key` is a digest of all inputs except the seed. It always includes this library's version, since that also
    affects how a baseline is scored.
    """

    label: str
    key: str
    call: str
    """Python source that rebuilds the first seed's model outside a study. Empty for the `random` control."""
    model_class: Any = None
    arguments: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None
    """Existing vectors, or the gold morphs of a supervised segmenter."""
    segmenter_key: str | None = None

    def fit_segmenter(self, corpus: StudyCorpus) -> Segmenter:
        """Fit the segmenter as a model with the default seed would, so that all seeds can share it."""
        arguments = _select_segmenter_arguments(self.arguments)
        if arguments["segmenter"] == "supervised":
            if self.file is None:
                raise ValueError("sms needs a file of gold morphs: pass --gold FILE, or gold= in Python")
            arguments["segmenter"] = SupervisedSegmenter.from_file(self.file)
        model = SubwordWord2Vec(vector_size=1, train_rare_words=False, workers=1, **arguments)
        model.build_vocab(corpus.get_encoded())
        return model.segmenter

    def build_vectors(
        self, corpus: StudyCorpus, segmenter: Segmenter | None, seed: int, workers: int | None
    ) -> KeyedVectors:
        if self.model_class is None:
            return load_vectors(str(self.file))
        encoded = corpus.get_encoded()
        arguments: dict[str, Any] = {**self.arguments, "seed": seed, "workers": workers}
        if self.model_class is SubwordWord2Vec:
            arguments.update(sentences=encoded, segmenter=segmenter)
            return SubwordWord2Vec(**arguments).wv
        arguments["workers"] = resolve_workers(workers)
        if self.label != "random":
            return self.model_class(_ChunkedSentences(encoded), **arguments).wv
        untrained = self.model_class(**arguments)
        untrained.build_vocab_from_freq(encoded.get_counts())
        return untrained.wv


@dataclass(frozen=True)
class _ChunkedSentences:
    """Split sentences at MAX_WORDS_IN_BATCH words, where gensim would silently truncate them."""

    corpus: EncodedCorpus

    def __iter__(self) -> Iterator[list[Any]]:
        for sentence in self.corpus:
            for start in range(0, len(sentence), MAX_WORDS_IN_BATCH):
                yield sentence[start : start + MAX_WORDS_IN_BATCH]


def make_systems(
    corpus: StudyCorpus,
    labels: str | Iterable[str],
    configurations: Mapping[str, Arguments],
    vectors: Mapping[str, PathLike],
    gold: PathLike | None,
    config: StudyConfig,
    run_arguments: Arguments,
) -> list[System]:
    """Create the systems. A name in `configurations` or `vectors` replaces the baseline with the same label.

    `run_arguments` has the `seed` and `workers` that appear in `System.call`.
    """
    if unknown := config.overrides.keys() - set(SHARED_SETTINGS):
        raise TypeError(f"{min(unknown)} is not a setting of a study, which has {', '.join(SHARED_SETTINGS)}")
    if gold is not None:
        SupervisedSegmenter.from_file(gold)  # Reject a malformed file before any training.
    systems = {}
    for label in expand_labels(labels, gold is not None):
        if label in _GENSIM_BASELINES:
            systems[label] = _make_gensim_system(label, corpus, config.get_arguments(label), run_arguments)
        else:
            systems[label] = _make_subword_system(label, corpus, config.get_arguments(label), gold, run_arguments)
    for name, arguments in configurations.items():
        if name in LABELS or not _RESERVED_ARGUMENTS.isdisjoint(arguments):
            raise ValueError(f"configuration {name!r} must not be a label or set any of {sorted(_RESERVED_ARGUMENTS)}")
        systems[name] = _make_subword_system(name, corpus, {**config.shared, **arguments}, gold, run_arguments)
    for name, path in vectors.items():
        file = Path(path).absolute()
        array_files = sorted(array for array in file.parent.glob("*.npy") if array.name.startswith(f"{file.name}."))
        key = compute_digest(compute_file_digest([file, *array_files]), gensim_subword.__version__)
        systems[name] = System(name, key, _format_call("load_vectors", repr(os.fspath(path))), file=file)
    return list(systems.values())


def _make_gensim_system(label: str, corpus: StudyCorpus, overrides: Arguments, run_arguments: Arguments) -> System:
    model_class, baseline_arguments = _GENSIM_BASELINES[label]
    arguments = {**overrides, **baseline_arguments}
    _validate_arguments(arguments)
    run_arguments = {**run_arguments, "workers": resolve_workers(run_arguments["workers"])}
    call = _format_call(model_class.__name__, _format_corpus_call(corpus), **arguments, **run_arguments)
    key = compute_digest(label, corpus.key, arguments, version("gensim"), gensim_subword.__version__)
    return System(label, key, "" if label == "random" else call, model_class, arguments)


def _make_subword_system(
    label: str, corpus: StudyCorpus, overrides: Arguments, gold: PathLike | None, run_arguments: Arguments
) -> System:
    defaults = _get_default_arguments()
    arguments = defaults | (get_label_arguments(label) if label in LABELS else {}) | dict(overrides)
    _validate_arguments(arguments)
    gold = gold if arguments["segmenter"] == "supervised" else None

    keywords = dict(overrides)
    if gold:
        keywords["segmenter"] = _SourceCode(_format_call("SupervisedSegmenter.from_file", repr(os.fspath(gold))))
    elif arguments["segmenter"] == "morfessor" and run_arguments["seed"] != defaults["seed"]:
        keywords["segmenter"] = _SourceCode("MorfessorSegmenter()")  # All seeds share the default seed's segmenter.
    keywords |= run_arguments
    if label in LABELS:
        call = _format_call("SubwordWord2Vec.from_label", repr(label), _format_corpus_call(corpus), **keywords)
    else:
        call = _format_call("SubwordWord2Vec", _format_corpus_call(corpus), **keywords)

    sources = (corpus.key, gold and compute_file_digest([gold]), gensim_subword.__version__)
    gold_path = Path(gold).absolute() if gold else None
    segmenter_key = compute_digest(sources, _select_segmenter_arguments(arguments))
    return System(label, compute_digest(sources, arguments), call, SubwordWord2Vec, arguments, gold_path, segmenter_key)


def _validate_arguments(arguments: Arguments) -> None:
    """Let the constructor reject invalid options. The segmenter options are omitted, since it is not fitted yet."""
    SubwordWord2Vec(**{name: value for name, value in arguments.items() if name not in ("segmenter", "morph_tags")})


def _get_default_arguments() -> dict[str, Any]:
    """Return the constructor's defaults, so that a key does not depend on whether a default was passed."""
    parameters = inspect.signature(SubwordWord2Vec).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if not callable(parameter.default)}


def _select_segmenter_arguments(arguments: Arguments) -> dict[str, Any]:
    names = ("segmenter", "min_count", "max_final_vocab", "max_vocab_size", "whole_words")
    return {name: arguments[name] for name in names}


class _SourceCode(str):
    """A string that `_format_call` inserts without quotes."""

    __repr__ = str.__str__


def _format_call(function: str, *code: str, **values: Any) -> str:
    literals = {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}
    keywords = [f"{name}={value!r}" for name, value in literals.items()]
    return f"{function}({', '.join([*code, *keywords])})"


def _format_corpus_call(corpus: StudyCorpus) -> str:
    return _format_call("read_corpus", repr(corpus.name), **corpus.options)
