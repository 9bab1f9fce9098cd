"""Fitting a preprocessor's phrase table to the corpus that a vocabulary is built from."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from gensim_subword._util.progress import logger
from gensim_subword.corpus.phrases import PHRASE_SAMPLE_TOKENS, learn_phrases
from gensim_subword.preprocessor import Preprocessor
from gensim_subword.training.backend import Backend, CorpusPass
from gensim_subword.training.vocabulary import CorpusCounts


def fit_phrases(
    backend: Backend,
    corpus: CorpusPass,
    preprocessor: Preprocessor,
    select_keys: Callable[[Mapping[Any, int]], Iterable[Hashable]],
) -> tuple[CorpusPass, Preprocessor]:
    """Learn a phrase table unless `preprocessor` has one. Return `corpus` with its phrases, and the new preprocessor.

    Every phrase in the final table is among `select_keys(counts)`. The table therefore reveals no text that the
    vocabulary lacks, and a phrase that is too rare for a vector does not cost its words their occurrences.
    """
    table = preprocessor.phrase_table
    if table is None:
        corpus = backend.join_phrases(corpus, preprocessor)
        table = learn_phrases(*corpus.get_excerpt(PHRASE_SAMPLE_TOKENS))
    while True:  # Removing a phrase changes the counts of those that overlap it.
        preprocessor = replace(preprocessor, phrase_table=table)
        corpus = backend.join_phrases(corpus, preprocessor)
        selected = table.intersection(select_keys(CorpusCounts(corpus)))
        if selected == table:
            logger.info("joining %i phrases", len(table))
            return corpus, preprocessor
        table = selected
