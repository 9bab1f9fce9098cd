"""Byte-pair encoding (BPE). sentencepiece learns the merges, and only the lengths of the pieces are used.

A kernel applies the merges of a fitted model, several times as fast as sentencepiece and without holding the GIL. A
model from a file may normalize text or use another algorithm, so sentencepiece applies that one.
"""

import io
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import sentencepiece
from numpy.typing import ArrayLike

from gensim_subword._util.strings import get_string_lengths, join_strings, to_code_points
from gensim_subword._util.unicode import MAX_WORD_LENGTH
from gensim_subword.config import require_integer
from gensim_subword.kernels.bpe import MergeTable, apply_merges, build_merge_table
from gensim_subword.segmenters.base import BuiltinSegmenter, Segmentation
from gensim_subword.segmenters.strings import find_substrings

_DEFAULT_VOCAB_SIZE = 10_000
_WORDS_PER_MERGE = 3
_WORD_START = "\u2581"  # sentencepiece's word-start marker.
_UNSUPPORTED = re.compile("[\0\t\n\r\ud800-\udfff]")
_IDENTITY_NORMALIZER = b"\n\x08identity\x12\x00 \x00"
"""The last field of a model that `fit` serialized: no normalization, and no removal of whitespace."""


def _replace_unsupported(word: str) -> str:
    """Replace each character that sentencepiece rejects with U+FFFD, which preserves the length."""
    return word if word.isprintable() else _UNSUPPORTED.sub("\ufffd", word)


def _filter_model_pieces(model: bytes, is_kept: Sequence[bool]) -> bytes:
    """Delete pieces from a serialized sentencepiece model, for which the library has no call.

    The model is a protobuf message that starts with one field per piece: a tag byte, a varint length and a payload.
    """
    fields = []
    start = 0
    for keep in is_kept:
        end = start + 1
        while model[end] & 0x80:
            end += 1
        length = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(model[start + 1 : end + 1]))
        end += 1 + length
        if keep:
            fields.append(model[start:end])
        start = end
    return b"".join(fields) + model[start:]


def _extract_merges(model: bytes, processor: sentencepiece.SentencePieceProcessor) -> MergeTable | None:
    """Return the table for `apply_merges`, or None unless the model is plain BPE with only the unknown piece added."""
    ids = list(range(1, len(processor)))
    scores = np.array(processor.get_score(ids))
    is_ranked = (scores % 1 == 0).all() and (np.diff(scores) < 0).all()
    if not (model.endswith(_IDENTITY_NORMALIZER) and is_ranked and processor.normalize("a") == _WORD_START + "a"):
        return None
    return build_merge_table([piece.replace(_WORD_START, " ") for piece in processor.id_to_piece(ids)])


class BPESegmenter(BuiltinSegmenter):
    """Merges the most frequent pairs of symbols. The pieces always join to the word exactly.

    Parameters
    ----------
    vocab_size
        An upper bound on the number of symbols, raised if the alphabet alone is larger. The default is
        10,000, or one merge for every three words if that is less, so that a small vocabulary is still split.
    """

    name = "bpe"

    def __init__(self, vocab_size: int | None = None) -> None:
        self.vocab_size = None if vocab_size is None else require_integer("vocab_size", vocab_size, 1, 2**30)
        self._model = b""

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Load a fitted segmenter from a file.

        Parameters
        ----------
        path
            A sentencepiece model, such as BPEmb's.
        """
        return cls()._load_model(Path(path).read_bytes(), os.fspath(path))  # noqa: SLF001

    def fit(self, word_counts: Mapping[str, int]) -> Self:
        counts = {_replace_unsupported(word): n for word, n in word_counts.items() if 0 < len(word) <= MAX_WORD_LENGTH}
        counts.setdefault("a", 1)  # sentencepiece refuses a vocabulary that is empty or all spaces.
        symbol_count = len(set("".join(counts))) + 2  # Including the word-start marker and the unknown symbol.
        limit = self.vocab_size or min(_DEFAULT_VOCAB_SIZE, symbol_count + len(counts) // _WORDS_PER_MERGE)
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{max(1, round(count))}" for word, count in counts.items()),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=max(limit, symbol_count),
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        return self._load_model(model.getvalue(), "the trained model")

    def restrict_to_words(self, word_counts: Mapping[str, int]) -> Self:
        """Delete the merges that occur in none of the words. That leaves their segmentation unchanged."""
        processor = self._processor
        texts = [processor.id_to_piece(index).lstrip(_WORD_START) for index in range(len(processor))]
        kept_texts = find_substrings(texts, map(processor.normalize, map(_replace_unsupported, word_counts)))
        is_kept = [
            text in kept_texts or processor.is_unknown(index) or processor.is_control(index) or processor.is_byte(index)
            for index, text in enumerate(texts)
        ]
        return self.from_state(self.to_state() | {"model": _filter_model_pieces(self._model, is_kept)})

    def segment_many(self, words: Sequence[str]) -> Segmentation:
        return Segmentation.from_lengths(words, *self.measure_pieces(words))

    def measure_pieces(self, words: Sequence[str]) -> tuple[ArrayLike, ArrayLike]:
        """Return each word's piece count, and the lengths of all pieces."""
        self._require_fitted()
        if self._merges is None:
            texts = list(map(_replace_unsupported, words))
            lengths = list(map(self._measure_word, texts, self._processor.encode(texts, out_type=str, num_threads=1)))
            return list(map(len, lengths)), list(chain.from_iterable(lengths))
        text = _replace_unsupported(join_strings(words)).replace(_WORD_START, " ")
        return apply_merges(self._merges, to_code_points(text), get_string_lengths(words))

    @cached_property
    def _merges(self) -> MergeTable | None:
        return _extract_merges(self._model, self._processor)

    def _measure_word(self, word: str, pieces: list[str]) -> list[int]:
        if "".join(pieces) == _WORD_START + word:
            lengths = list(map(len, pieces))
            lengths[0] -= len(_WORD_START)
            return lengths if lengths[0] else lengths[1:]
        # A model from a file may normalize its input. Only the slower offset mapping then aligns pieces with the word.
        offsets = self._processor.encode(word, out_type="offset_mapping")["offsets"]
        return [end - start for start, end in pairwise(sorted({0, len(word), *(end for _, end in offsets)}))]

    def _load_model(self, model: bytes, source: str) -> Self:
        try:
            processor = sentencepiece.SentencePieceProcessor(model_proto=model)
            processor.encode("a")  # An empty file loads, and fails only here.
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"{source} is not a sentencepiece model (a .model file)") from error
        self._model, self._processor, self._fitted = model, processor, True
        vars(self).pop("_merges", None)
        return self

    def to_state(self) -> dict[str, Any]:
        return {"vocab_size": self.vocab_size, "model": self._model}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        segmenter = cls(state["vocab_size"])
        return segmenter._load_model(state["model"], "the saved segmenter") if state["model"] else segmenter
