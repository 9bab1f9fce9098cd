"""`SubwordWord2Vec`: gensim's `Word2Vec` interface and attributes. The `training` package implements them."""

import copy
import inspect
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
from gensim.models import KeyedVectors
from gensim.models.word2vec import MAX_WORDS_IN_BATCH, Word2Vec

from gensim_subword._util.files import PathLike, get_local_path
from gensim_subword._util.progress import logger, track_phase
from gensim_subword._util.threads import defer_sigint, resolve_workers
from gensim_subword.config import (
    DEFAULT_ALPHA,
    RefinementConfig,
    SubwordOptions,
    TrainingSettings,
    check_training_settings,
    choose_epochs,
    get_label_arguments,
    require_integer,
    require_number,
    require_workers,
)
from gensim_subword.corpus.encoding import EncodedCorpus, Sentences, UntokenizedError
from gensim_subword.corpus.sources import CorpusSource
from gensim_subword.formats.schema import ModelState
from gensim_subword.formats.word2vec import drop_unfilled_rows
from gensim_subword.kernels.rows import copy_padded
from gensim_subword.keyedvectors import SubwordKeyedVectors
from gensim_subword.pieces.least_squares import require_vectors
from gensim_subword.pieces.vocabulary import NO_RARE_WORDS, SubwordVocabulary
from gensim_subword.preprocessor import Preprocessor, make_preprocessor, restrict_phrases
from gensim_subword.segmenters import Segmenter, SegmenterLike, make_segmenter
from gensim_subword.segmenters.whole import NoSegmenter
from gensim_subword.storage import SaveLoadMixin
from gensim_subword.training import prediction, vocabulary, warm_start
from gensim_subword.training.backend import Backend
from gensim_subword.training.cpu import CpuBackend
from gensim_subword.training.divergence import warn_if_collapsed
from gensim_subword.training.loop import EpochConfig, EpochLoop, EpochResult, TrainingRun
from gensim_subword.training.parameters import CONTEXTS, NODES
from gensim_subword.training.pending_counts import NO_PENDING_COUNTS
from gensim_subword.training.phrases import fit_phrases
from gensim_subword.training.state import TrainingState, deserialize_attributes, serialize_attributes
from gensim_subword.training.sync import WeightSynchronizer
from gensim_subword.training.vocabulary import CorpusScan, TrimRule, get_word_counts
from gensim_subword.vectors.store import compute_zipf_counts, copy_shallow, estimate_counts
from gensim_subword.vectors.transforms import copy_vectors, require_keyed_vectors

_GENSIM_SETTINGS = inspect.signature(Word2Vec).parameters.keys() - {"sentences", "corpus_file"}


class _OutputLayer:
    """A descriptor that exposes a padded output matrix as gensim's attribute of shape (words, `vector_size`)."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    @staticmethod
    def _get_layers(model: "SubwordWord2Vec") -> dict[str, np.ndarray]:
        return model._training_state.get_output_layers(model._wv)  # noqa: SLF001

    def __get__(self, model: "SubwordWord2Vec | None", _owner: type | None = None) -> Any:
        if model is None:
            return self
        if self._name not in (layers := self._get_layers(model)):
            raise AttributeError(f"this model has no {self._name}")
        return layers[self._name][:, : model.vector_size]

    def __set__(self, model: "SubwordWord2Vec", values: np.ndarray) -> None:
        if np.shape(values) != (shape := (len(model.wv), model.wv.vector_size)):
            raise ValueError(f"{self._name} must have the shape {shape}; got {np.shape(values)}")
        self._get_layers(model)[self._name] = copy_padded(np.asarray(values), len(values))

    def __delete__(self, model: "SubwordWord2Vec") -> None:
        self._get_layers(model).pop(self._name, None)


class SubwordWord2Vec(SaveLoadMixin, Word2Vec, kind="model"):
    """Word2Vec that composes word vectors from subwords (pieces), so out-of-vocabulary (OOV) words have vectors too.

    Parameters up to `shrink_windows` are gensim's, in gensim's order. If a corpus is given, the constructor trains.

    Parameters
    ----------
    sentences
        Lists of words, in a collection or a restartable iterable.
    corpus_file
        A faster alternative to `sentences`: a UTF-8 file, optionally compressed, with one sentence per line.
    vector_size
        The number of dimensions.
    alpha, min_alpha
        The initial and final learning rates. `alpha` defaults to 0.05, or 0.15 with AdaGrad.
    window
        The number of context words on each side. If it is 5 or more, `refine` also trains distant words weakly.
    min_count
        The minimum count of a vocabulary word.
    max_vocab_size
        Prune the counts whenever they hold more words than this. It disables `train_rare_words`.
    sample
        The relative frequency above which a word is subsampled. 0 keeps every token.
    seed
        With `workers=1`, the same seed gives the same model.
    workers
        The number of threads. None uses the CPUs that are available to the process whenever the model runs, and trains
        on at most one thread per 50,000 tokens.
    sg
        1 for skip-gram, 0 for CBOW.
    hs
        1 for hierarchical softmax.
    negative, ns_exponent
        The number of negative samples per pair, and the exponent of the counts in their distribution.
    cbow_mean
        In CBOW, 1 averages the context and 0 sums it.
    hashfxn
        Accepted for compatibility: only `seed` determines the initial weights.
    epochs
        The number of passes over the corpus. With None, building the vocabulary sets `model.epochs` from the number
        of tokens counted so far: 30 for a small corpus, 15 for a million tokens, and 5 from seven million.
    null_word
        Whether to add gensim's padding word to the vocabulary.
    trim_rule
        A function of a word, its count and `min_count`, which returns one of gensim's `RULE_` constants. Rare
        words are not trained until the next `build_vocab` call without a rule.
    sorted_vocab
        Whether the most frequent words come first.
    batch_words
        The number of tokens in the chunks that are shuffled for each epoch.
    compute_loss
        Whether to record each epoch's loss in `loss_history`.
    callbacks
        gensim's callbacks. `model.wv` is up to date whenever one is called.
    comment
        An arbitrary value that is saved with the model.
    max_final_vocab
        The maximum vocabulary size.
    shrink_windows
        Whether the weight of a context word decreases with its distance.
    segmenter
        "hybrid", "bpe", "morfessor", "ngram", a `Segmenter`, or a function from a word to its subwords. None gives
        no subwords, and no vectors for OOV words.
    composition
        "add" sums the subwords. "att" and "mtx" weight them by self-attention with one and ten heads.
    position
        None, or "pp" to add a position vector to each subword, or "mp" to multiply by one.
    word_token
        Whether the whole word is an additional subword.
    morph_tags
        Whether a subword has a separate vector for each tag that the segmenter gives it.
    optimizer
        "sgd" or "adagrad".
    train_rare_words
        Whether tokens below `min_count` train their subwords.
    refine
        Whether to extend the model of Zhu, Vulić and Korhonen (2019) with word order, post-processing, spelling
        neighbors, and the detection of identifiers, which are not segmented.
    whole_words
        Words that are never segmented, such as names and identifiers.
    preprocess
        True or a `Preprocessor`, for raw text: sentences may then be strings. The model saves it, and applies it to
        every later corpus and lookup.
    checkpoint
        A file to which the model is saved after each epoch. See `resume`.
    client
        A Dask `Client` whose workers read the corpus and train. `corpus_file` may then be a directory, and
        `sentences` a Dask bag. The model does not store the client.

    Attributes
    ----------
    loss_history
        Each epoch's loss, with `compute_loss=True`.

    Examples
    --------
    >>> from gensim.test.utils import lee_corpus_list
    >>> model = SubwordWord2Vec(lee_corpus_list, segmenter="bpe", composition="mtx")
    >>> model.wv["governmentally"].shape
    (100,)
    """

    raw_vocab: Any
    min_count: int
    sample: float

    syn1neg = _OutputLayer()
    syn1 = _OutputLayer()

    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: PathLike | None = None,
        vector_size: int = 100,
        alpha: float | None = None,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        sample: float = 1e-3,
        seed: int = 1,
        workers: int | None = None,
        min_alpha: float = 0.0001,
        sg: int = 1,
        hs: int = 0,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: Callable[[Any], int] = hash,
        epochs: int | None = None,
        null_word: int = 0,
        trim_rule: TrimRule | None = None,
        sorted_vocab: int = 1,
        batch_words: int = MAX_WORDS_IN_BATCH,
        compute_loss: bool = False,
        callbacks: Sequence[Any] = (),
        comment: Any = None,
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
        *,
        segmenter: SegmenterLike = "hybrid",
        composition: str = "add",
        position: str | None = None,
        word_token: bool = True,
        morph_tags: bool = False,
        optimizer: str = "sgd",
        train_rare_words: bool = True,
        refine: bool = True,
        whole_words: Iterable[str] = (),
        preprocess: bool | Preprocessor = False,
        checkpoint: PathLike | None = None,
        client: Any = None,
    ) -> None:
        alpha = DEFAULT_ALPHA.get(optimizer, 0) if alpha is None else alpha
        settings = dict(locals())
        check_training_settings(settings)
        seed = int(np.random.SeedSequence().generate_state(1)[0]) if seed is None else seed
        settings |= {"batch_words": int(batch_words), "epochs": epochs and int(epochs), "seed": seed}
        self.optimizer, self.train_rare_words, self.refine = optimizer, train_rare_words, refine
        self.hs = int(hs)
        self.loss_history: list[float] = []
        self._wv = SubwordKeyedVectors(int(vector_size))
        options = SubwordOptions(composition, position, word_token, morph_tags)
        preprocessor = make_preprocessor(preprocess) or _get_corpus_preprocessor(sentences)
        subwords = SubwordVocabulary(make_segmenter(segmenter, seed), options, whole_words, preprocessor)
        synchronizer = WeightSynchronizer.create_untrained(self._wv, subwords, RefinementConfig.from_model(self), seed)
        self._training_state = TrainingState(synchronizer, segmenter if isinstance(segmenter, str) else None)

        # gensim's constructor gets no corpus, and would therefore warn that it ignores `trim_rule` and `callbacks`.
        has_corpus = sentences is not None or corpus_file is not None
        forwarded = _GENSIM_SETTINGS - {"trim_rule", "callbacks"} if has_corpus else _GENSIM_SETTINGS
        super().__init__(**{name: settings[name] for name in forwarded - {"workers"}})
        self.workers = require_workers(workers)
        if has_corpus:
            backend = self._create_backend(sentences, corpus_file, (epochs or 1) + 1, client)
            with closing(backend), self._training_state.mark_training():
                _check_checkpoint_path(checkpoint)
                scan = self._scan_corpus(backend, preprocessor, MAX_WORDS_IN_BATCH, trim_rule)
                self._build_from_scan(scan, compute_vectors=False, update=False, trim_rule=trim_rule)
                self._run_loop(self._create_loop(backend, callbacks, checkpoint), TrainingRun(self.epochs))
        elif client is not None:
            raise ValueError("client needs a corpus to train on: pass it to build_vocab() and train() instead")
        elif checkpoint is not None:
            raise ValueError("checkpoint needs a corpus to train on: pass it to train() instead")

    @classmethod
    def from_label(cls, label: str, sentences: Sentences | None = None, **overrides: Any) -> Self:
        """Create a configuration of Zhu, Vulić and Korhonen (2019), with the paper's equations and settings.

        Parameters
        ----------
        label
            The segmenter, word token, position and composition, as in "bpe.ww.pp.mtx".
        sentences, **overrides
            Arguments of the constructor, which take precedence.
        """
        return cls(sentences, **get_label_arguments(label) | overrides)

    @classmethod
    def from_word2vec(cls, model: Word2Vec, **options: Any) -> Self:
        """Create a model that continues training from a gensim model.

        Parameters
        ----------
        model
            The source, which is not modified. The new model has copies of its settings, vocabulary, vectors and output
            layers.
        **options
            Arguments of the constructor, which take precedence. `refine` defaults to False, which keeps the space.
        """
        if not isinstance(model, Word2Vec):
            raise TypeError(
                f"expected a gensim Word2Vec model, got {type(model).__name__}; "
                "for vectors alone, use from_keyed_vectors"
            )
        warm_start.check_warm_start_options(options, model.vector_size)
        require_vectors(model.wv.index_to_key, model.wv.vectors)
        settings = {name: getattr(model, name) for name in _GENSIM_SETTINGS & vars(model).keys() - {"callbacks"}}
        new = cls(**{"refine": False, **settings, **options})
        new.reset_from(model)
        if new.negative and hasattr(model, CONTEXTS):
            new.syn1neg = model.syn1neg
        if new.hs and hasattr(model, NODES):
            new.syn1 = model.syn1
            # The rows of `syn1` are nodes of that model's Huffman tree, and tied counts could give a different tree.
            new.wv.expandos |= {name: model.wv.expandos[name].copy() for name in ("point", "code")}
        new._fit_to_vectors(model.wv.vectors)
        new._training_state.synchronizer.calibrate_scales(new._wv, new.negative)
        new.wv.vectors_lockf = np.array(getattr(model.wv, "vectors_lockf", [1]), np.float32)
        return new

    @classmethod
    def from_keyed_vectors(cls, kv: KeyedVectors, **options: Any) -> Self:
        """Create a model that continues training from word vectors, such as GloVe's or this library's.

        Parameters
        ----------
        kv
            The source, which is not modified. Without counts, its words are assumed to be in descending frequency.
        **options
            Arguments of the constructor. They take precedence over the segmenter, composition, preprocessor and
            `refine` that the vectors were made with. For other libraries' vectors, `refine` defaults to False.
        """
        require_keyed_vectors(kv)
        kv = drop_unfilled_rows(kv)
        require_vectors(kv.index_to_key, kv.vectors)
        return cls._from_subword_vectors(copy_vectors(SubwordKeyedVectors, kv), options)

    @classmethod
    def from_fasttext(cls, path: PathLike, limit: int | None = None, **options: Any) -> Self:
        """Create a model that continues training from a fastText `.bin` file, with its n-grams and context vectors.

        Parameters
        ----------
        path, limit
            As for `SubwordKeyedVectors.load_fasttext`.
        **options
            Arguments of the constructor, which take precedence over the file's settings. With a `segmenter` or
            `refine=True`, new subwords are fitted, and only the vocabulary words start from fastText's vectors.
        """
        return cls._from_subword_vectors(SubwordKeyedVectors.load_fasttext(path, limit), options)

    @classmethod
    def _from_subword_vectors(cls, source: SubwordKeyedVectors, options: dict[str, Any]) -> Self:
        """Create a model that continues from `source`, and may take ownership of its arrays."""
        warm_start.check_warm_start_options(options, source.vector_size)
        new = cls(**warm_start.infer_model_arguments(source) | options)
        wv, counts = new._wv, estimate_counts(source)
        if not counts.any():
            counts = compute_zipf_counts(len(source))
        vocabulary.append_words(wv, list(source.index_to_key), counts)
        new._build_sampling_tables()
        new._choose_epochs()
        if not new.refine and warm_start.can_reuse_subwords(source, wv):
            new._training_state.synchronizer = WeightSynchronizer.from_plain_vectors(source, wv)
        else:
            new._prepare_weights(update=False, compute_vectors=False)
            new._fit_to_vectors(source.vectors)
        if new.negative:
            new.syn1neg = warm_start.build_initial_context_vectors(source, counts, new.negative)
        new._training_state.synchronizer.calibrate_scales(wv, new.negative)
        wv.vectors_lockf = np.array(source.vectors_lockf, np.float32)
        return new

    def _fit_to_vectors(self, vectors: np.ndarray) -> None:
        refinement = RefinementConfig.from_model(self)
        self._training_state.synchronizer.start_from(self._wv, vectors, refinement, self._get_settings())

    @property
    def wv(self) -> SubwordKeyedVectors:
        """The word vectors. After an interrupted run or loading a checkpoint, the first access recomputes them."""
        state = self._training_state
        if state.synchronizer.vectors_are_stale and not state.is_training:
            state.refresh_vectors(self._wv, self.workers)
        return self._wv

    @wv.setter
    def wv(self, wv: SubwordKeyedVectors) -> None:
        self._wv = wv

    @property
    def epochs(self) -> Any:
        """The number of passes. With `epochs=None`, it is None until the vocabulary is built."""
        return self.__dict__["epochs"]

    @epochs.setter
    def epochs(self, epochs: int | None) -> None:
        self.__dict__["epochs"] = epochs
        self._training_state.chooses_epochs = epochs is None
        self._choose_epochs()

    @property
    def workers(self) -> int:
        """The number of threads. With `workers=None`, it is the number of CPUs that are available now."""
        return resolve_workers(self.__dict__["workers"])

    @workers.setter
    def workers(self, workers: int | None) -> None:
        self.__dict__["workers"] = workers

    def _choose_epochs(self, dropped_token_count: int = 0) -> None:
        """Unless the user set `epochs`, derive it from the word counts, which include those of earlier corpora."""
        if self._training_state.chooses_epochs and len(self._wv):
            self.__dict__["epochs"] = choose_epochs(int(get_word_counts(self._wv).sum() + dropped_token_count))

    @property
    def segmenter(self) -> Segmenter:
        """The fitted segmenter, which other models can reuse."""
        return self._wv.segmenter

    @property
    def preprocessor(self) -> Preprocessor | None:
        """The preprocessor that is applied to every corpus and lookup, or None."""
        return getattr(self._wv, "preprocessor", None)

    def _get_settings(self) -> TrainingSettings:
        return TrainingSettings.from_model(self, self._training_state.used_trim_rule)

    def _create_backend(
        self, sentences: Sentences | None, corpus_file: PathLike | None, pass_count: int = 1, client: Any = None
    ) -> Backend:
        if client is None:
            return CpuBackend(CorpusSource(sentences, corpus_file, pass_count, self.preprocessor))
        from gensim_subword.distributed.backend import DaskBackend

        return DaskBackend(sentences, corpus_file, client, self.preprocessor)

    # Building the vocabulary

    def build_vocab(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: PathLike | None = None,
        update: bool = False,
        progress_per: int = 10000,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        *,
        client: Any = None,
        **kwargs: Any,
    ) -> None:
        """Count the corpus, fit the segmenter and initialize the weights. If that fails, the model is unchanged.

        Parameters
        ----------
        corpus_iterable, corpus_file
            The corpus, as `sentences` and `corpus_file` of the constructor.
        update
            Whether to add new words and their subwords, which changes no existing vector, instead of resetting. The
            counts of earlier calls add up toward `min_count`, and a new word starts from its OOV vector.
        progress_per
            With `max_vocab_size`, the number of sentences between log lines.
        keep_raw_vocab
            Whether `raw_vocab` keeps the counts of all words.
        trim_rule, client
            As for the constructor.
        **kwargs
            `min_count`, `sample` or `dry_run`, for `prepare_vocab`.
        """
        preprocessor = self.preprocessor or (None if update else _get_corpus_preprocessor(corpus_iterable))
        try:
            with closing(self._create_backend(corpus_iterable, corpus_file, client=client)) as backend:
                min_count = kwargs.get("min_count")
                scan = self._scan_corpus(backend, preprocessor, progress_per, trim_rule, update, min_count)
        except UntokenizedError as error:
            if update or not error.is_one_word:
                raise
            # gensim only warns about a flat list of words. No vocabulary is built, so `train` raises.
            logger.warning("%s", error)
            return
        self._build_from_scan(scan, update=update, keep_raw_vocab=keep_raw_vocab, trim_rule=trim_rule, **kwargs)

    def build_vocab_from_freq(
        self,
        word_freq: Mapping[Any, int],
        keep_raw_vocab: bool = False,
        corpus_count: int | None = None,
        trim_rule: TrimRule | None = None,
        update: bool = False,
    ) -> None:
        """Build the vocabulary as `build_vocab` does, from precomputed counts.

        Parameters
        ----------
        word_freq
            Each word's count.
        corpus_count
            The number of sentences, which is stored as `model.corpus_count`.
        keep_raw_vocab, trim_rule, update
            As for `build_vocab`.
        """
        scan = CorpusScan(word_freq, int(sum(word_freq.values())), corpus_count or 0)
        self._build_from_scan(scan, update=update, keep_raw_vocab=keep_raw_vocab, trim_rule=trim_rule)

    def _build_from_scan(self, scan: CorpusScan, compute_vectors: bool = True, **options: Any) -> None:
        """Run `prepare_vocab(**options)` and initialize the weights on a draft, which is committed only on success."""
        wv, state, draft = self.wv, self._training_state, copy_shallow(self)
        draft_wv, draft_state = copy_shallow(wv), state.create_draft()
        draft.__dict__.update(
            _wv=draft_wv, _training_state=draft_state, lifecycle_events=copy.copy(self.lifecycle_events)
        )
        raw_vocab = scan.get_raw_vocab() if options.get("keep_raw_vocab") or options.get("dry_run") else scan.counts
        draft.raw_vocab, draft_state.identifiers = raw_vocab, scan.identifiers
        draft._adopt_preprocessor(scan.preprocessor)  # noqa: SLF001
        report = draft.prepare_vocab(**options)
        draft.estimate_memory(vocab_size=report["num_retained_words"])
        if options.get("dry_run"):
            self.raw_vocab, state.identifiers = raw_vocab, scan.identifiers
            return
        draft._prepare_weights(options["update"], compute_vectors)  # noqa: SLF001
        draft.corpus_total_words, draft.corpus_count = scan.word_count, scan.sentence_count
        with defer_sigint():
            wv.__dict__.update(vars(draft_wv))
            state.commit_draft(draft_state)
            self.__dict__.update(vars(draft), _wv=wv, _training_state=state)
        rule_name = getattr(options["trim_rule"], "__name__", None)
        self.add_lifecycle_event("build_vocab", update=options["update"], trim_rule=rule_name)

    def scan_vocab(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: PathLike | None = None,
        progress_per: int = 10000,
        workers: int | None = None,
        trim_rule: TrimRule | None = None,
    ) -> tuple[int, int]:
        """Count the corpus into `raw_vocab`, as `build_vocab` does first. Return the word and sentence counts.

        Parameters
        ----------
        corpus_iterable, corpus_file, progress_per, trim_rule
            As for `build_vocab`.
        workers
            Accepted for compatibility: `model.workers` is used.
        """
        with closing(self._create_backend(corpus_iterable, corpus_file)) as backend:
            scan = self._scan_corpus(backend, self.preprocessor, progress_per, trim_rule)
        self._adopt_preprocessor(scan.preprocessor)
        self.raw_vocab, self._training_state.identifiers = scan.get_raw_vocab(), scan.identifiers
        return scan.word_count, scan.sentence_count

    def _scan_corpus(
        self,
        backend: Backend,
        preprocessor: Preprocessor | None,
        progress_per: int,
        trim_rule: TrimRule | None,
        update: bool = False,
        min_count: int | None = None,
    ) -> CorpusScan:
        def select_keys(counts: Mapping[Any, int]) -> Sequence[Any]:
            threshold = self.min_count if min_count is None else min_count
            pending = self._training_state.pending_counts if update else NO_PENDING_COUNTS
            return vocabulary.select_words(counts, pending, threshold, self.max_final_vocab, trim_rule).words

        corpus: Any = None
        if preprocessor and preprocessor.phrases and not (update and preprocessor.phrase_table is not None):
            if len(self._wv):  # The table belongs to the vocabulary that is being replaced.
                preprocessor = replace(preprocessor, phrase_table=None)
            corpus, preprocessor = fit_phrases(backend, backend.read_corpus(self.workers), preprocessor, select_keys)
        has_named_subwords = not self._wv.subwords.vocabulary.is_hashed and not isinstance(self.segmenter, NoSegmenter)
        find_ids = self.refine and has_named_subwords
        if self.max_vocab_size:
            sentences = corpus if isinstance(corpus, EncodedCorpus) else backend.iter_sentences()
            scan = vocabulary.scan_corpus_with_pruning(
                sentences, self.max_vocab_size, progress_per, trim_rule, find_ids
            )
        else:
            scan = vocabulary.scan_corpus(corpus or backend.read_corpus(self.workers), find_ids)
        return scan._replace(preprocessor=preprocessor)

    def _adopt_preprocessor(self, preprocessor: Preprocessor | None) -> None:
        if preprocessor and preprocessor != self.preprocessor:
            subwords = self._wv.subwords
            self._wv.subwords = replace(subwords, vocabulary=subwords.vocabulary.copy_with(preprocessor=preprocessor))

    @track_phase("building the vocabulary")
    def prepare_vocab(
        self,
        update: bool = False,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        min_count: int | None = None,
        sample: float | None = None,
        dry_run: bool = False,
    ) -> dict[str, int]:
        """Select the vocabulary from `raw_vocab`, as `build_vocab` does second. Return gensim's report of its size.

        Parameters
        ----------
        update, keep_raw_vocab, trim_rule
            As for `build_vocab`.
        min_count, sample
            Overrides of the model's settings.
        dry_run
            Whether to return the report without changing the vocabulary.
        """
        wv, state = self.wv, self._training_state
        if update and not len(wv):
            raise RuntimeError("update=True needs a model that already has a vocabulary: call build_vocab without it")
        min_count = self.min_count if min_count is None else min_count
        sample = self.sample if sample is None else sample
        pending = state.pending_counts if update else NO_PENDING_COUNTS
        selection = vocabulary.select_words(self.raw_vocab, pending, min_count, self.max_final_vocab, trim_rule)
        if not dry_run:
            selection.require_nonempty(update)
        report = selection.build_report(sample)
        self.effective_min_count = selection.min_count
        self.add_lifecycle_event(
            "prepare_vocab",
            msg=f"effective_min_count={selection.min_count} retains {len(selection.words)} unique words and "
            f"{report['retain_total']} tokens (drops {len(selection.dropped)} and {selection.dropped_counts.sum()}); "
            f"sample={sample} leaves an estimated {report['downsample_total']}",
        )
        if dry_run:
            return report
        if update:
            state.synchronizer.sync_with_vectors(wv, RefinementConfig.from_model(self), self._get_settings())
            state.record_oov_vectors(wv, selection.words)
        else:
            self.min_count, self.sample = min_count, sample
        state.used_trim_rule = trim_rule is not None
        rare_words = vocabulary.apply_selection(wv, selection, update, bool(self.sorted_vocab))
        state.pending_counts = selection.get_pending_counts(wv, trim_rule, update)
        state.rare_words = rare_words if self._get_settings().train_rare_words else NO_RARE_WORDS
        if self.null_word:
            vocabulary.append_null_word(wv)
        self._build_sampling_tables(update)
        self._choose_epochs(selection.dropped_counts.sum())
        if not keep_raw_vocab:
            self.raw_vocab = defaultdict(int)
        return report

    def _build_sampling_tables(self, update: bool = False) -> None:
        keep_probabilities = vocabulary.compute_keep_probabilities(get_word_counts(self._wv), self.sample)
        self._wv.expandos["sample_int"] = (keep_probabilities * (2**32 - 1)).astype(np.uint32)
        if self.hs and update:
            vocabulary.extend_huffman_codes(self._wv)
        elif self.hs:
            self.create_binary_tree()
        if self.negative:
            self.make_cum_table()

    def add_null_word(self) -> None:
        """Add gensim's padding word to the vocabulary if it is missing."""
        has_vectors = 0 < len(self.wv) == len(self.wv.vectors)
        if vocabulary.append_null_word(self.wv) and has_vectors:
            self.update_weights()

    def create_binary_tree(self) -> None:
        """Build the Huffman tree, and store each word's path as the attributes `point` and `code`."""
        vocabulary.assign_huffman_codes(self._wv)

    def make_cum_table(self, domain: int = 2**31 - 1) -> None:
        """Set `cum_table`, gensim's cumulative distribution of negative samples.

        Parameters
        ----------
        domain
            The table's last value.
        """
        noise = vocabulary.compute_noise_distribution(get_word_counts(self._wv), self.ns_exponent)
        self.cum_table = np.round(np.cumsum(noise) * domain).astype(np.uint32)

    def init_weights(self) -> None:
        """Fit the segmenter if necessary and reinitialize all weights, as `build_vocab` does last."""
        self._prepare_weights(update=False)

    def update_weights(self) -> None:
        """Add weights for new words and their new subwords, as `build_vocab(update=True)` does last."""
        self._prepare_weights(update=True)

    def _prepare_weights(self, update: bool, compute_vectors: bool = True) -> None:
        state = self._training_state
        self._adopt_preprocessor(restrict_phrases(self.preprocessor, self._wv.index_to_key))
        if update:
            logger.info("updating layer weights")
        else:
            state.reset_parameters(self._wv, RefinementConfig.from_model(self), self.seed)
            self.loss_history, self.train_count, self.min_alpha_yet_reached = [], 0, self.alpha
        state.add_parameters(self._wv, self._get_settings())
        if compute_vectors:
            state.synchronizer.update_keyed_vectors(self._wv, self.workers)

    def reset_from(self, other_model: Word2Vec) -> None:
        """Copy another model's vocabulary, and reinitialize all weights.

        Parameters
        ----------
        other_model
            A `Word2Vec` or `SubwordWord2Vec` model.
        """
        words, counts = list(other_model.wv.index_to_key), np.array(other_model.wv.expandos["count"])
        vocabulary.replace_vocabulary(self.wv, words, counts)
        other_state = getattr(other_model, "_training_state", None)
        self._training_state.used_trim_rule = other_state is not None and other_state.used_trim_rule
        self._training_state.pending_counts = other_state.pending_counts if other_state else NO_PENDING_COUNTS
        self._build_sampling_tables()
        self._choose_epochs()
        self.corpus_count, self.corpus_total_words = other_model.corpus_count, other_model.corpus_total_words
        self.init_weights()

    def estimate_memory(self, vocab_size: int | None = None, report: dict[str, int] | None = None) -> dict[str, int]:
        """Return the estimated bytes per component. Until the subwords are known, three per word are assumed.

        Parameters
        ----------
        vocab_size
            The number of words, by default that of the vocabulary.
        report
            Additional components to add to the total.
        """
        word_count, parameters = vocab_size or len(self._wv), self._training_state.synchronizer.weights
        subword_report = parameters.estimate_memory(word_count, self._get_settings(), self.refine)
        return super().estimate_memory(word_count, (report or {}) | subword_report)

    # Training

    def train(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: PathLike | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        word_count: int = 0,
        queue_factor: int = 2,
        report_delay: float = 1.0,
        compute_loss: bool | None = None,
        callbacks: Sequence[Any] = (),
        *,
        checkpoint: PathLike | None = None,
        client: Any = None,
    ) -> tuple[int, int]:
        """Train on a corpus, and update `wv`. Other threads may look up words during training.

        In a trained model, each word moves according to the fraction of its occurrences that are in this corpus.
        With `refine`, words that are absent from the corpus keep their vectors, until such updates total half as many
        tokens as the model was trained on before them.

        Parameters
        ----------
        corpus_iterable, corpus_file
            The corpus, as `sentences` and `corpus_file` of the constructor.
        total_examples, total_words
            The number of sentences or of words, for the learning-rate schedule. One is required, usually
            `total_examples=model.corpus_count`.
        epochs
            The number of passes, which is required. If it equals the remaining epochs of an interrupted run on the
            same corpus, that run is resumed.
        start_alpha, end_alpha
            Overrides of the model's `alpha` and `min_alpha` for this call. With `start_alpha`, all words train at that
            rate, however often they occurred before.
        word_count
            The number of words to count as trained already.
        queue_factor
            Accepted for compatibility: there is no queue.
        report_delay
            The seconds between log lines.
        compute_loss
            Whether to record the loss from now on. None keeps the model's setting.
        callbacks, checkpoint, client
            As for the constructor.

        Returns
        -------
        tuple of int
            The numbers of words trained on, after and before subsampling.

        Raises
        ------
        DivergenceError
            If the weights become infinite. `wv` then keeps its last finite values.
        RuntimeError
            If the corpus has no pair of words to train on, for example because each sentence is a single word.
        """
        if total_examples is None and total_words is None:
            raise ValueError("give total_examples or total_words, usually total_examples=model.corpus_count")
        if epochs is None:
            self._training_state.synchronizer.require_trainable(self._wv, self.vector_size)
            raise ValueError("give an explicit epochs count, usually epochs=model.epochs")
        epochs = require_integer("epochs", epochs, 1)
        requested = TrainingRun(epochs, start_alpha, end_alpha, total_examples, total_words, word_count)
        for name in ("start_alpha", "end_alpha", "total_examples", "total_words", "word_count"):
            require_number(name, getattr(requested, name) or 0, 0)
        if compute_loss is not None:
            self.compute_loss = bool(compute_loss)
        state, backend = self._training_state, self._create_backend(corpus_iterable, corpus_file, epochs, client)
        with closing(backend), state.mark_training():
            loop = self._create_loop(backend, callbacks, checkpoint, report_delay)
            return self._run_loop(loop, loop.select_run(state.run, requested, self.corpus_total_words))

    def resume(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: PathLike | None = None,
        *,
        callbacks: Sequence[Any] = (),
        checkpoint: PathLike | None = None,
        client: Any = None,
    ) -> tuple[int, int]:
        """Complete the run during which this model was saved or interrupted. Return the same counts as `train`.

        Parameters
        ----------
        corpus_iterable, corpus_file
            The corpus of that run. A different corpus raises a ValueError.
        callbacks, checkpoint, client
            As for the constructor.
        """
        run = self._training_state.run
        if run is None:
            raise RuntimeError("this model has no unfinished run: use train() to train it further")
        backend = self._create_backend(corpus_iterable, corpus_file, run.remaining_epochs, client)
        with closing(backend), self._training_state.mark_training():
            loop = self._create_loop(backend, callbacks, checkpoint)
            loop.require_same_corpus(run)
            return self._run_loop(loop, run)

    def _create_loop(
        self, backend: Backend, callbacks: Sequence[Any], checkpoint: PathLike | None, report_delay: float = 1.0
    ) -> EpochLoop:
        """Check that the model can be trained, and connect an epoch loop to its attributes."""
        synchronizer = self._training_state.synchronizer
        check_training_settings(vars(self))
        _check_checkpoint_path(checkpoint)
        synchronizer.require_trainable(self._wv, self.vector_size)

        def get_config() -> EpochConfig:
            settings, refinement = self._get_settings(), RefinementConfig.from_model(self)
            chooses_workers = self.__dict__["workers"] is None
            return EpochConfig(
                self._wv, settings, refinement, self.min_alpha, self.train_count, self.max_vocab_size, chooses_workers
            )

        def record_epoch(result: EpochResult) -> None:
            self.total_train_time += result.seconds
            self.min_alpha_yet_reached = result.final_alpha
            if self.compute_loss:
                self.running_training_loss += result.loss
                self.loss_history.append(result.loss)

        def call_callback(callback: Any, event: str) -> None:
            getattr(callback, event)(self)

        handlers = [partial(call_callback, callback) for callback in callbacks]
        save_checkpoint = None if checkpoint is None else partial(self.save, checkpoint)
        return EpochLoop(backend, synchronizer, get_config, record_epoch, handlers, save_checkpoint, report_delay)

    def _run_loop(self, loop: EpochLoop, run: TrainingRun) -> tuple[int, int]:
        """Train the remaining epochs of `run`, with gensim's log messages and counters."""
        if self.hs and self.negative:
            logger.warning("Both hierarchical softmax and negative sampling are activated. Set hs=0 or negative=0.")
        if run is not self._training_state.run:
            if (run.start_alpha or self.alpha) > self.min_alpha_yet_reached:
                logger.warning("Effective 'alpha' higher than previous training cycles")
            self.running_training_loss = 0.0
        self.add_lifecycle_event(
            "train",
            msg=f"training model with {self.workers} workers on {len(self._wv)} vocabulary and {self.vector_size} "
            f"features, using sg={self.sg} hs={self.hs} sample={self.sample} negative={self.negative} "
            f"window={self.window} shrink_windows={self.shrink_windows}",
        )
        with self._training_state.track_run(run):
            kept_words, raw_words, seconds = loop.train(run)
            self._log_train_end(raw_words, kept_words, seconds, None)
            self.train_count += 1
        if not loop.synchronizer.weights.refinement:
            warn_if_collapsed(self._wv.vectors)
        for handler in loop.callbacks:
            handler("on_train_end")
        return kept_words, raw_words

    # Inference with the output layers

    def score(
        self,
        sentences: Sentences,
        total_sentences: int = 1_000_000,
        chunksize: int = 100,
        queue_factor: int = 2,
        report_delay: float = 1,
    ) -> np.ndarray:
        """Return the log-likelihood of each sentence. The model must have `hs=1`.

        Parameters
        ----------
        sentences
            Lists of words. OOV words are ignored.
        total_sentences
            The maximum number of sentences to score.
        chunksize, queue_factor, report_delay
            Accepted for compatibility, and ignored.
        """
        if not len(self.wv):
            raise RuntimeError("you must first build vocabulary before scoring new data")
        if not self.hs:
            raise RuntimeError("score needs hierarchical softmax: train the model with hs=1 and negative=0")
        corpus = islice(CorpusSource(sentences, None, 1, self.preprocessor), int(total_sentences))
        synchronizer = self._training_state.synchronizer
        return prediction.score_sentences(self.wv, synchronizer, self.syn1, self._get_settings(), corpus)

    def predict_output_word(self, context_words_list: Sequence[Any], topn: int = 10) -> list[tuple[Any, float]] | None:
        """Return the most probable center words with their probabilities, or None if the context is all unknown.

        Parameters
        ----------
        context_words_list
            The context words in any order. They may be OOV.
        topn
            The number of words to return.
        """
        if not self.negative or not hasattr(self, CONTEXTS):
            raise RuntimeError("predict_output_word needs a model that was trained with negative sampling")
        synchronizer, settings = self._training_state.synchronizer, self._get_settings()
        return prediction.predict_center_words(self.wv, synchronizer, self.syn1neg, settings, context_words_list, topn)

    # Saving

    def __getstate__(self) -> ModelState:
        return serialize_attributes(vars(self))

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.__dict__.update(deserialize_attributes(state))
        if self.negative and len(self._wv):
            self.make_cum_table()


def _get_corpus_preprocessor(sentences: Sentences | None) -> Preprocessor | None:
    """Return the preprocessor that `read_corpus` applied to `sentences`, if any."""
    return sentences.preprocessor if isinstance(sentences, EncodedCorpus) else None


def _check_checkpoint_path(checkpoint: PathLike | None) -> None:
    path = None if checkpoint is None else get_local_path(checkpoint)
    if path and path.is_dir():
        raise ValueError(f"checkpoint={checkpoint!r} is a directory, but must name a file")
    if path and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ValueError(f"checkpoint={checkpoint!r}: the directory {path.parent} does not exist or is not writable")
