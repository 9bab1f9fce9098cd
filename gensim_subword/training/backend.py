"""The protocol between the epoch loop and a back end, which reads the corpus and trains the parameters for one epoch.

`cpu.CpuBackend` implements it with threads, and `distributed.backend.DaskBackend` with a Dask cluster.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gensim_subword.config import TrainingSettings
from gensim_subword.kernels.objective import HuffmanTree
from gensim_subword.preprocessor import Preprocessor
from gensim_subword.training.parameters import ModelParameters


class CorpusPass(Protocol):
    """One pass over the corpus, encoded as token ids that index `types`. The back end decides where they are stored."""

    @property
    def types(self) -> Sequence[Hashable]:
        """The distinct tokens."""

    @property
    def type_counts(self) -> np.ndarray:
        """The number of occurrences of each of `types`."""

    @property
    def word_count(self) -> int: ...

    @property
    def sentence_count(self) -> int: ...

    def get_counts(self) -> dict[Any, int]:
        """Return each token's count in a new `defaultdict`, like gensim's `raw_vocab`."""

    def get_excerpt(self, length: int) -> tuple[Sequence[Hashable], np.ndarray]:
        """Return the token types, and about `length` token ids that index them."""


@dataclass(frozen=True)
class EpochInputs:
    """The settings and vocabulary data for one corpus. Back ends cache their tables by the identity of this object."""

    settings: TrainingSettings
    type_words: np.ndarray
    """The vocabulary index of each token type, or -1 if it is out-of-vocabulary."""
    counts: np.ndarray
    """Each vocabulary word's count."""
    locks: np.ndarray
    """Each vocabulary word's `vectors_lockf`."""
    tree: HuffmanTree


@dataclass
class EpochStats:
    """The running totals of an epoch: the fraction of it that is done, the tokens that subsampling kept, the loss."""

    fraction: float = 0.0
    kept_words: int = 0
    loss: float = 0.0


@dataclass(frozen=True)
class EpochContext:
    """What changes from one epoch to the next."""

    schedule: Callable[[np.ndarray], np.ndarray]
    """Maps fractions of the pass to learning rates."""
    random: np.random.Generator
    report_progress: Callable[[EpochStats], None]


class Backend(Protocol):
    """Trains on the one corpus that it was created with."""

    def read_corpus(self, workers: int) -> CorpusPass:
        """Return the next pass, which is the previous object if the corpus cannot have changed."""

    def join_phrases(self, corpus: Any, preprocessor: Preprocessor) -> CorpusPass:
        """Return the latest pass `corpus` with the phrases of `preprocessor`, which also applies to later passes."""

    def iter_sentences(self) -> Iterator[Sequence[Hashable]]:
        """Iterate over the corpus without building a table of all token types, for `max_vocab_size`."""

    def train_epoch(
        self, parameters: ModelParameters, corpus: Any, inputs: EpochInputs, epoch: EpochContext
    ) -> EpochStats:
        """Update `parameters` in place from a pass of `read_corpus`. Raise `DivergenceError` if they diverge."""

    def close(self) -> None:
        """Release the cached tables and remote resources. It may be called more than once."""
