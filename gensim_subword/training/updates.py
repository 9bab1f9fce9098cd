"""Further training of a trained model: weight averaging, and independence of the vectors' length.

Several epochs on a small corpus overfit it, at any learning rate that is high enough to learn from it. So the back end
trains a working copy of the weights at the full rate, and each row takes a fraction of its copy's change:

    gain = min(1, factor * m / n)

where m counts the row's words in the corpus, and n in all text so far. The factor is INPUT_GAIN_FACTOR or
OUTPUT_GAIN_FACTOR. A new word has the gain 1.

The working copy is also multiplied by `ModelParameters.training_scales`, so pretrained vectors of any length train
alike.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gensim_subword._util.threads import defer_sigint
from gensim_subword.config import (
    INPUT_GAIN_FACTOR,
    MAX_PRIOR_TOKENS,
    MIN_DISCOUNTED_COUNT,
    OUTPUT_GAIN_FACTOR,
    PRIOR_RARE_COUNT,
    TrainingSettings,
)
from gensim_subword.kernels.rows import copy_padded
from gensim_subword.pieces.index import get_entry_words
from gensim_subword.training.backend import Backend, CorpusPass, EpochContext, EpochInputs, EpochStats
from gensim_subword.training.kernel_tables import PIECES, find_rare_words
from gensim_subword.training.parameters import CONTEXTS, NODES, ModelParameters


class RowGains(NamedTuple):
    """The rows of a matrix that take a change, and their gains as a column."""

    rows: np.ndarray
    gains: np.ndarray


def compute_gains(parameters: ModelParameters, corpus: CorpusPass, inputs: EpochInputs) -> dict[str, RowGains]:
    """Return the gains by matrix name. The result is empty if every word of `corpus` has the gain 1."""
    new_counts = np.bincount(inputs.type_words + 1, corpus.type_counts, len(parameters) + 1)[1:]
    old_counts = np.maximum(inputs.counts - new_counts, 0)
    discount = min(MAX_PRIOR_TOKENS / max(old_counts.sum(), 1), 1)
    total_counts = new_counts + np.maximum(discount * old_counts, np.minimum(old_counts, MIN_DISCOUNTED_COUNT))
    if (INPUT_GAIN_FACTOR * new_counts >= total_counts)[new_counts > 0].all():
        return {}

    words, tree = np.arange(len(parameters)), inputs.tree
    index = parameters.get_training_rows(words)
    entries = {  # Row `rows[i]` is trained by word `row_words[i]`.
        PIECES: (index.rows, get_entry_words(index)),
        CONTEXTS: (words, words),
        NODES: (tree.nodes, np.repeat(np.arange(len(tree.offsets) - 1), np.diff(tree.offsets))),
    }
    gains = {}
    for name, matrix in _get_matrices(parameters, inputs.settings).items():
        if name in entries:
            rows, row_words = entries[name]
            new, total = (np.bincount(rows, counts[row_words], len(matrix)) for counts in (new_counts, total_counts))
        else:  # Every word trains the positions and attention.
            new, total = (np.full(len(matrix), counts.sum()) for counts in (new_counts, total_counts))
        if name == PIECES:
            rare_types, rare_index = find_rare_words(parameters, corpus, inputs)
            rare = np.bincount(rare_index.rows, corpus.type_counts[rare_types][get_entry_words(rare_index)], len(new))
            is_shared = ~parameters.subwords.vocabulary.get_word_mask(np.arange(len(new)))
            new, total = new + rare, total + rare + PRIOR_RARE_COUNT * is_shared
        changed = np.flatnonzero(new)
        factor = OUTPUT_GAIN_FACTOR if name in (CONTEXTS, NODES) else INPUT_GAIN_FACTOR
        row_gains = np.minimum(factor * new[changed] / total[changed], 1)
        gains[name] = RowGains(changed, row_gains.astype(np.float32)[:, np.newaxis])
    return gains


def _get_matrices(parameters: ModelParameters, settings: TrainingSettings) -> dict[str, np.ndarray]:
    return {name: matrix.values for name, matrix in parameters.get_trainable_matrices(settings).items()}


def _get_matrix_scales(parameters: ModelParameters) -> dict[str, float]:
    """Return factors that multiply every composed vector by the input scale, and keep the attention weights."""
    input_scale, output_scale = parameters.training_scales
    return {
        PIECES: input_scale,
        "positions": 1 if parameters.subwords.composer.parameters.multiplies_positions else input_scale,
        "hidden": 1 / input_scale,
        "heads": 1,
        CONTEXTS: output_scale,
        NODES: output_scale,
    }


@dataclass(frozen=True)
class WorkingCopy:
    """The parameters that the back end trains in place of `weights`, for one `EpochInputs`."""

    weights: ModelParameters
    parameters: ModelParameters
    gains: dict[str, RowGains]
    """A matrix without an entry takes the whole change."""

    @classmethod
    def create(
        cls,
        weights: ModelParameters,
        gains: dict[str, RowGains],
        settings: TrainingSettings,
        previous: dict[str, np.ndarray],
    ) -> Self:
        """Copy `weights`. Continue from the `previous` matrices of the same run, if their shapes still match."""
        matrices, scales = _get_matrices(weights, settings), _get_matrix_scales(weights)
        parameters = replace(weights.copy(), residuals=copy_padded(weights.residuals, len(weights.residuals)))
        parameters.residuals *= scales[PIECES]
        is_continued = all(name in previous and previous[name].shape == matrices[name].shape for name in matrices)
        for name, matrix in _get_matrices(parameters, settings).items():
            if is_continued:
                matrix[:] = previous[name]
            else:
                matrix *= scales[name]
        return cls(weights, parameters, gains)

    def train_epoch(
        self,
        backend: Backend,
        corpus: CorpusPass,
        inputs: EpochInputs,
        epoch: EpochContext,
        run_matrices: dict[str, np.ndarray],
    ) -> EpochStats:
        """Train the copy, add the averaged change to `weights`, and store the copy's matrices in `run_matrices`."""
        before = {
            name: matrix[self.gains[name].rows]
            for name, matrix in _get_matrices(self.parameters, inputs.settings).items()
            if name in self.gains
        }
        stats = backend.train_epoch(self.parameters, corpus, inputs, epoch)
        trained, scales = _get_matrices(self.parameters, inputs.settings), _get_matrix_scales(self.weights)
        with defer_sigint():
            for name, matrix in _get_matrices(self.weights, inputs.settings).items():
                if name in self.gains:
                    rows, gains = self.gains[name]
                    matrix[rows] += (trained[name][rows] - before[name]) * (gains / scales[name])
                else:
                    np.divide(trained[name], scales[name], out=matrix)
            self.weights.adagrad_accumulators.update(self.parameters.adagrad_accumulators)
            run_matrices.update(trained)
        return stats
