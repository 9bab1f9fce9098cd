"""The caller's handle on a corpus that the workers read, encode and store as shards (see `shards`).

Only the word counts and excerpts reach the calling process.
"""

import copy
import math
import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched
from typing import Any

import numpy as np

from gensim_subword._util.arrays import compute_offsets
from gensim_subword._util.extras import requires_extra
from gensim_subword._util.files import PathLike
from gensim_subword.corpus.encoding import EncodedCorpus, compute_excerpt_spans
from gensim_subword.corpus.sources import CorpusSource, get_line_corpus_paths
from gensim_subword.distributed import shards
from gensim_subword.distributed.cluster import Cluster
from gensim_subword.preprocessor import Preprocessor

with requires_extra("dask"):
    import dask.bag

_REDUCTION_FAN_IN = 8


class ShardedCorpus:
    """A `CorpusPass` over futures of shards. Dask recomputes any shard that is lost with its worker."""

    def __init__(self, cluster: Cluster, futures: list[Any]) -> None:
        self._cluster, self._futures = cluster, futures
        self._summaries = cluster.gather([cluster.submit(shards.summarize_shard, future) for future in futures])
        self._offsets = compute_offsets([summary.length for summary in self._summaries]).tolist()
        self.length = self._offsets[-1]
        self.sentence_count = sum(summary.sentence_count for summary in self._summaries)
        self.word_count = self.length - self.sentence_count

    @cached_property
    def types(self) -> list[Hashable]:
        return list(self._counts)

    @property
    def type_counts(self) -> np.ndarray:
        return np.fromiter(self._counts.values(), np.int64, len(self._counts))

    def get_counts(self) -> dict[Hashable, int]:
        return defaultdict(int, self._counts)

    @cached_property
    def _counts(self) -> dict[Hashable, int]:
        """The shards' word counts, summed by a tree reduction on the workers."""
        parts = [self._cluster.submit(shards.count_words, future) for future in self._futures]
        while len(parts) > 1:
            parts = [self._cluster.submit(shards.add_counts, *group) for group in batched(parts, _REDUCTION_FAN_IN)]
        return self._cluster.gather(parts[0]) if parts else {}

    def get_excerpt(self, length: int) -> tuple[Sequence[Hashable], np.ndarray]:
        slices = self.submit_slices(compute_excerpt_spans(self.length, length))
        return self._cluster.gather(self._cluster.submit(shards.join_excerpt, *slices))

    def submit_slices(self, spans: np.ndarray) -> list[Any]:
        """Return futures of shards that hold the tokens of `spans`, whose rows are ascending (start, stop) pairs."""
        slices = []
        for future, summary, offset in zip(self._futures, self._summaries, self._offsets, strict=False):
            local_spans = np.clip(spans - offset, 0, summary.length)
            if np.diff(local_spans).any():
                slices.append(self._cluster.submit(shards.slice_shard, future, summary.checksum, local_spans))
        return slices


class ClusterCorpusSource:
    """A validated `sentences` or `corpus_file` argument, which the workers encode once."""

    def __init__(
        self, sentences: Any, corpus_file: PathLike | None, cluster: Cluster, preprocessor: Preprocessor | None
    ) -> None:
        self._cluster, self._preprocessor = cluster, preprocessor
        if (sentences is None) == (corpus_file is None):
            raise TypeError("with a client, give either sentences (corpus_iterable) or corpus_file, but not both")
        if corpus_file is not None and not isinstance(corpus_file, str | os.PathLike):
            raise TypeError(f"corpus_file must be the path of a file or a directory; got {corpus_file!r:.80}")
        self._paths = get_line_corpus_paths(sentences) if corpus_file is None else [corpus_file]
        if self._paths is None and not isinstance(sentences, dask.bag.Bag | list | tuple | EncodedCorpus):
            raise TypeError(
                "the workers of a cluster read their own text: give a file or a directory as corpus_file, "
                f"or a Dask bag, a list of sentences or the result of read_corpus; got sentences={sentences!r:.80}. "
                "A LineSentence is supported only if it has a path, and neither limit nor max_sentence_length"
            )
        self._sentences = sentences
        self._unjoined_shards: list[Any] | None = None
        self._encoded: ShardedCorpus | None = None

    def encode(self) -> ShardedCorpus:
        if self._encoded is None:
            self._encoded = ShardedCorpus(self._cluster, self._submit_shards(len(self._cluster.get_thread_counts())))
        return self._encoded

    def join_phrases(self, preprocessor: Preprocessor) -> ShardedCorpus:
        """Return the corpus with the phrases of `preprocessor`, without reading the text again."""
        if preprocessor != self._preprocessor:
            self._preprocessor, self._encoded = preprocessor, None
        return self.encode()

    def _submit_shards(self, worker_count: int) -> list[Any]:
        cluster, sentences, preprocessor = self._cluster, self._sentences, self._preprocessor
        if isinstance(sentences, EncodedCorpus):
            parts = shards.split_corpus(CorpusSource(sentences, None, 1, preprocessor).encode(1), worker_count)
            # The scheduler stores a task's arguments, whereas scattered data would be lost with its worker.
            return [cluster.submit(copy.copy, part) for part in parts]
        if self._unjoined_shards is None:
            self._unjoined_shards = self._submit_reads(worker_count)
        if not (preprocessor and preprocessor.phrase_table):
            return self._unjoined_shards
        return [cluster.submit(shards.join_shard_phrases, shard, preprocessor) for shard in self._unjoined_shards]

    def _submit_reads(self, worker_count: int) -> list[Any]:
        cluster, sentences = self._cluster, self._sentences
        preprocessor = self._preprocessor and replace(self._preprocessor, phrase_table=None)
        if self._paths is not None:
            paths = list(map(os.path.abspath, self._paths))
            spans = cluster.gather(cluster.submit(shards.find_spans, paths, worker_count))
            return [cluster.submit(shards.encode_span, *span, preprocessor) for span in spans]
        if isinstance(sentences, dask.bag.Bag):
            encoded = sentences.map_partitions(partial(shards.encode_partition, preprocessor=preprocessor))
            return cluster.compute(encoded.to_delayed())
        # Object arrays keep Dask from searching each sentence for nested tasks.
        arrays = (
            np.fromiter(part, object) for part in batched(sentences, math.ceil(len(sentences) / worker_count) or 1)
        )
        return [cluster.submit(shards.encode_partition, array, preprocessor) for array in arrays]
