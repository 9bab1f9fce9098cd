"""The private state of a model, which gensim's attributes do not cover, and the serialization of a model."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self, cast

import numpy as np
from gensim.utils import call_on_class_only

from gensim_subword._util.progress import logger
from gensim_subword.config import RefinementConfig, TrainingSettings
from gensim_subword.formats.migration import upgrade_model
from gensim_subword.formats.schema import FORMAT_VERSION, ModelState
from gensim_subword.keyedvectors import SubwordKeyedVectors
from gensim_subword.pieces.identifiers import NO_IDENTIFIERS, IdentifierClassifier
from gensim_subword.pieces.vocabulary import NO_RARE_WORDS, RareWords
from gensim_subword.segmenters import make_segmenter
from gensim_subword.storage import create_from_state, get_state
from gensim_subword.training.loop import TrainingRun
from gensim_subword.training.pending_counts import NO_PENDING_COUNTS, PendingCounts
from gensim_subword.training.sync import WeightSynchronizer, fit_segmenter
from gensim_subword.vectors.lookup import lookup_vectors
from gensim_subword.vectors.mutation import undo_normalization
from gensim_subword.vectors.store import VectorStore, copy_shallow, find_key_indices

_REFRESH_LOCK = threading.RLock()
_DERIVED_ATTRIBUTES = {"load", "random", "hashfxn", "cum_table"}
"""gensim's attributes that are recreated on loading, and not saved."""


@dataclass
class TrainingState:
    """The trainable parameters, and what one step of building or training a model passes to the next."""

    synchronizer: WeightSynchronizer
    segmenter_name: str | None
    """Set if the segmenter was given by name, in which case each new vocabulary gets a newly fitted one."""
    run: TrainingRun | None = None
    """The run that is in progress or was interrupted."""
    used_trim_rule: bool = False
    """Whether the last vocabulary build had a `trim_rule`."""
    chooses_epochs: bool = False
    """Whether the user left `epochs` as None, so that each vocabulary build sets it."""
    pending_counts: PendingCounts = NO_PENDING_COUNTS
    is_training: bool = False
    identifiers: IdentifierClassifier = NO_IDENTIFIERS
    oov_vectors: dict[Any, np.ndarray] = field(default_factory=dict)
    rare_words: RareWords = NO_RARE_WORDS
    """The results of `scan_vocab` and `prepare_vocab`, until `add_parameters` consumes them. They are not saved."""

    def create_draft(self) -> Self:
        """Return a copy in which a vocabulary can be built without affecting this state."""
        return replace(self, synchronizer=self.synchronizer.copy_shallow(), is_training=True)

    def commit_draft(self, draft: Self) -> None:
        """Adopt the values of `draft` in place, because a running epoch loop refers to these objects."""
        vars(self.synchronizer).update(vars(draft.synchronizer))
        vars(self).update(vars(draft), synchronizer=self.synchronizer, is_training=self.is_training)

    @contextmanager
    def mark_training(self) -> Iterator[None]:
        """Set `is_training`, so that other threads do not compute vectors from half-trained parameters."""
        was_training, self.is_training = self.is_training, True
        try:
            yield
        finally:
            self.is_training = was_training

    @contextmanager
    def track_run(self, run: TrainingRun) -> Iterator[None]:
        """Keep `run` resumable until the block succeeds. If its corpus is rejected, restore the previous run."""
        previous, self.run = self.run, run
        try:
            yield
        except Exception:
            if previous and run.corpus_checksum is None:
                self.run = previous
            raise
        self.run = None

    def refresh_vectors(self, wv: VectorStore, workers: int) -> None:
        """Recompute `wv` if an interrupted run or a checkpoint left it stale."""
        with _REFRESH_LOCK:
            if self.synchronizer.is_source_of(wv):
                self.synchronizer.update_keyed_vectors(wv, workers)

    def get_output_layers(self, wv: VectorStore) -> dict[str, np.ndarray]:
        """Return the output layers by gensim's names, with rows in the current order of `wv`."""
        self.synchronizer.sync_vocabulary(wv)
        return self.synchronizer.weights.outputs

    def reset_parameters(self, wv: VectorStore, refinement: RefinementConfig | None, seed: int) -> None:
        """Fit the segmenter to the vocabulary of `wv` if necessary, and discard all parameters and vectors."""
        logger.info("resetting layer weights")
        vocabulary = wv.subwords.vocabulary.copy_with(ids=self.identifiers.restrict_text(wv.index_to_key))
        self.identifiers, self.oov_vectors = NO_IDENTIFIERS, {}
        wv.subwords = replace(wv.subwords, vocabulary=vocabulary)
        segmenter = fit_segmenter(wv, make_segmenter(self.segmenter_name or vocabulary.segmenter, seed))
        self.synchronizer = WeightSynchronizer.create_untrained(wv, vocabulary.copy_empty(segmenter), refinement, seed)

    def record_oov_vectors(self, wv: VectorStore, words: Sequence[Any]) -> None:
        """Before an update adds `words` to a trained model, look up the vectors that the new ones will start from."""
        synchronizer = self.synchronizer
        if synchronizer.state.fitted_token_count:  # It may have been trained on one part of its corpus at a time.
            synchronizer.mark_trained()
        has_word_vectors = synchronizer.weights.refinement or wv.subwords.vocabulary.options.word_token
        if synchronizer.state.is_trained and has_word_vectors:
            new_words = list(compress(words, find_key_indices(wv, words) < 0))
            undo_normalization(wv := copy_shallow(wv))
            vectors, found = lookup_vectors(wv, new_words)
            self.oov_vectors = dict(compress(zip(new_words, vectors, strict=True), found))

    def add_parameters(self, wv: VectorStore, settings: TrainingSettings) -> None:
        """Initialize parameters for the words of `wv` that have no vector yet, and for the pending rare words."""
        known = wv.subwords.vocabulary.ids
        if (merged := known.merge(self.identifiers, wv.index_to_key, len(wv.vectors))) is not known:
            self.synchronizer.set_identifiers(wv, merged)
        vocabulary = self.synchronizer.weights.subwords.vocabulary
        self.synchronizer.add_pieces(wv, np.arange(len(wv.vectors), len(wv)), self.rare_words, settings)
        oov_vectors, self.oov_vectors = self.oov_vectors, {}
        # The spelling of an identifier says nothing, even if it had a vector before it was recognized as one.
        if words := list(compress(oov_vectors, vocabulary.get_spellings(list(oov_vectors)))):
            vectors = np.array([oov_vectors[word] for word in words], np.float32)
            self.synchronizer.initialize_new_words(wv, find_key_indices(wv, words), vectors, len(vocabulary))
        self.identifiers, self.rare_words, self.run = NO_IDENTIFIERS, NO_RARE_WORDS, None


def serialize_attributes(model_attributes: Mapping[str, Any]) -> ModelState:
    """Convert a model's `__dict__` to the saved format. Attributes that the user or a subclass added are kept."""
    attributes = dict(model_attributes)
    wv, state = copy_shallow(attributes.pop("_wv")), copy_shallow(attributes.pop("_training_state"))
    if not isinstance(wv, SubwordKeyedVectors):
        raise TypeError(f"model.wv must be a SubwordKeyedVectors to be saved with it, not a {type(wv).__name__}")
    attributes["raw_vocab"] = dict(attributes["raw_vocab"] or {})
    saved = {
        "format_version": FORMAT_VERSION,
        "attributes": {name: value for name, value in attributes.items() if name not in _DERIVED_ATTRIBUTES},
        "segmenter_name": state.segmenter_name,
        "wv": get_state(wv),
        "run": state.run and state.run.to_state(),
        "used_trim_rule": state.used_trim_rule,
        "chooses_epochs": state.chooses_epochs,
        "pending_counts": state.pending_counts.to_state(),
    }
    return cast(ModelState, saved | state.synchronizer.to_state(wv, state.is_training))


def deserialize_attributes(saved_state: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a saved model of any format version to its `__dict__`. `cum_table` is left for the caller to compute."""
    saved = upgrade_model(saved_state)
    wv = create_from_state(SubwordKeyedVectors, saved["wv"])
    state = TrainingState(
        WeightSynchronizer.from_state(saved, wv),
        saved["segmenter_name"],
        TrainingRun.from_state(saved["run"]) if saved["run"] else None,
        saved.get("used_trim_rule", False),
        saved.get("chooses_epochs", False),
        PendingCounts.from_state(saved["pending_counts"]) if "pending_counts" in saved else NO_PENDING_COUNTS,
    )
    random = np.random.RandomState(saved["attributes"]["seed"])
    derived = {"load": call_on_class_only, "random": random, "hashfxn": hash, "cum_table": None}
    return saved["attributes"] | derived | {"_wv": wv, "_training_state": state}
