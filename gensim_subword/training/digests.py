"""64-bit digests of tokens, which identify them in saved models without storing their text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gensim_subword._util.strings import encode_code_points
from gensim_subword._util.threads import WORDS_PER_BATCH, map_batches
from gensim_subword._util.unicode import normalize_nfc_batch
from gensim_subword.kernels.digests import write_digests


def compute_digests(tokens: Sequence[Any]) -> np.ndarray:
    """Return a digest of each token's NFC form, or of its `repr` if it is no string. It is the same on any machine."""
    digests = np.empty(len(tokens), np.int64)

    def hash_batch(batch: slice) -> None:
        words = tokens[batch]
        if (texts := normalize_nfc_batch(words)) is not words:
            texts = [text if isinstance(text, str) else f"\0{text!r}" for text in texts]
        write_digests(*encode_code_points(texts), digests[batch].view(np.uint64))

    map_batches(hash_batch, len(tokens), WORDS_PER_BATCH, 1)
    return digests
