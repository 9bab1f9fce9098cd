"""Conjugate gradients with a Jacobi preconditioner, for (A^T A + penalty I) S = A^T V and WIDTH columns of V at once.

A is a `WordSubwordIndex`. Each column has its own SIMD lane, so a row of a dense matrix is one cache line. SciPy's
solvers take one column per call, and would read A once for each.
"""

from typing import NamedTuple

import numpy as np

from gensim_subword.kernels.composition import WordSubwordIndex
from gensim_subword.kernels.jit import inline_function, no_allocation_kernel
from gensim_subword.kernels.rows import allocate_padded
from gensim_subword.kernels.simd import WIDTH, SimdVector, load, maximum, prefetch, splat, store

_PREFETCH_DISTANCE = 24
_MIN_DIVISOR = 1e-30
"""With this, 0 / 0 = 0, so a converged column takes no step."""


class SolverState(NamedTuple):
    """Matrices of WIDTH columns, all but the last of which have a row for each subword."""

    solution: np.ndarray
    residual: np.ndarray
    direction: np.ndarray
    product: np.ndarray
    squared_norms: np.ndarray  # One row: those of the previous preconditioned residual.


def allocate_state(subword_count: int) -> SolverState:
    """Return zeros. The norms are infinite, so the first direction has no momentum."""
    matrices = (allocate_padded(subword_count, WIDTH) for _ in range(4))
    return SolverState._make([*matrices, np.full((1, WIDTH), np.inf, np.float32)])


@inline_function
def _add_to_rows(design: WordSubwordIndex, word: int, values: SimdVector, matrix: np.ndarray) -> None:
    for entry in range(np.uintp(design.offsets[word]), np.uintp(design.offsets[word + 1])):
        row = design.rows[entry]
        store(matrix, row, 0, load(matrix, row, 0) + design.weights[entry] * values)


@no_allocation_kernel
def initialize_residual(design: WordSubwordIndex, targets: np.ndarray, residual: np.ndarray) -> None:
    """Add A^T V to `residual`."""
    for word in range(len(targets)):
        _add_to_rows(design, word, load(targets, word, 0), residual)


@no_allocation_kernel
def run_iteration(design: WordSubwordIndex, preconditioner: np.ndarray, penalty: float, state: SolverState) -> None:
    solution, residual, direction, product, previous_norms = state
    norms = curvatures = splat(0)
    for row in range(len(solution)):
        norms += preconditioner[row] * load(residual, row, 0) * load(residual, row, 0)
    momentum = norms / maximum(load(previous_norms, 0, 0), _MIN_DIVISOR)
    store(previous_norms, 0, 0, norms)
    for row in range(len(solution)):
        values = preconditioner[row] * load(residual, row, 0) + momentum * load(direction, row, 0)
        store(direction, row, 0, values)
        store(product, row, 0, penalty * values)
        curvatures += penalty * values * values
    for word in range(len(design.offsets) - 1):
        composed = splat(0)
        for entry in range(design.offsets[word], design.offsets[word + 1]):
            upcoming = design.rows[np.uintp(min(entry + _PREFETCH_DISTANCE, len(design.rows) - 1))]
            prefetch(direction, upcoming * WIDTH)
            prefetch(product, upcoming * WIDTH)
            composed += design.weights[np.uintp(entry)] * load(direction, design.rows[np.uintp(entry)], 0)
        _add_to_rows(design, word, composed, product)
        curvatures += composed * composed
    step_sizes = norms / maximum(curvatures, _MIN_DIVISOR)
    for row in range(len(solution)):
        store(solution, row, 0, load(solution, row, 0) + step_sizes * load(direction, row, 0))
        store(residual, row, 0, load(residual, row, 0) - step_sizes * load(product, row, 0))
