"""A 64-bit hash of each string in a batch."""

import numpy as np

from gensim_subword.kernels.jit import low_optimization_kernel
from gensim_subword.kernels.sampling import hash_counter


@low_optimization_kernel
def write_digests(characters: np.ndarray, lengths: np.ndarray, digests: np.ndarray) -> None:
    """Hash the strings concatenated in `characters`. Each step also adds its input, so that it cannot be inverted."""
    start = 0
    for word in range(len(lengths)):
        digest = hash_counter(lengths[word])
        for offset in range(np.uintp(start), np.uintp(start + lengths[word])):
            digest += hash_counter(np.int64(digest) + characters[offset])
        digests[word] = digest
        start += lengths[word]
