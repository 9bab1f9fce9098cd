"""Public entry points for raw text: tokenize a string, or read files into a corpus."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gensim_subword._util.files import PathLike, list_files
from gensim_subword._util.threads import resolve_workers
from gensim_subword.corpus.encoding import EncodedCorpus
from gensim_subword.corpus.phrases import PHRASE_SAMPLE_TOKENS, join_corpus_phrases, learn_phrases
from gensim_subword.corpus.pipes import is_pipe, spool_pipe
from gensim_subword.corpus.sources import encode_tables, encode_text_files
from gensim_subword.corpus.tables import parse_columns
from gensim_subword.preprocessor import Preprocessor, make_preprocessor

__all__ = ["Preprocessor", "preprocess_text", "read_corpus"]

_IGNORED_TABLE_PREFIXES = (".", "_")  # The rule of `pyarrow.dataset`, Spark and Hive.


def preprocess_text(text: str, turkish: bool = False) -> list[str]:
    """Split `text` into words with the default `Preprocessor`, or if `turkish` with the one for that language.

    >>> preprocess_text("In 1984, Winston didn't.")
    ['in', '####', 'winston', 'didn', 't']
    """
    return Preprocessor(language="tr" if turkish else None)(text)


def list_corpus_files(corpus: PathLike, is_table: bool = False) -> list[Path]:
    """List the files that `read_corpus` reads for a file or directory."""
    path = Path(corpus)
    if not (path.is_file() or path.is_dir()):
        raise FileNotFoundError(f"the corpus {path} is not an existing file or directory")
    files = list_files(path, _IGNORED_TABLE_PREFIXES) if is_table else list_files(path)
    if not files:
        raise ValueError(f"the directory {path} contains no corpus file")
    return files


def read_corpus(
    corpus: PathLike,
    preprocess: bool | Preprocessor = False,
    turkish: bool = False,
    *,
    column: str | int | Sequence[str | int] | None = None,
    header: bool = True,
) -> EncodedCorpus:
    """Read a corpus once. Any model accepts the result as `sentences`, and adopts its preprocessor.

    Parameters
    ----------
    corpus
        A file, a directory of files, a pipe, or "-" for standard input, with one sentence per line or row.
    preprocess
        True or a `Preprocessor`, for raw text. Otherwise sentences are split at whitespace.
    turkish
        Short for `preprocess=Preprocessor(language="tr")`.
    column
        For CSV, TSV, JSON Lines and Parquet files, the column that holds the text: a name, a zero-based index, or a
        list of them, whose cells are joined into one sentence.
    header
        Whether a CSV or TSV file has a row of column names. If False, `column` must be an index.
    """
    preprocessor = make_preprocessor(preprocess, turkish)
    columns = parse_columns(column, header)
    paths: Sequence[PathLike] = [spool_pipe(corpus)] if is_pipe(corpus) else list_corpus_files(corpus, bool(columns))
    encode = partial(encode_tables, paths, columns, header) if columns else partial(encode_text_files, paths)
    encode = partial(encode, workers=resolve_workers(None))
    encoded = encode(preprocessor)
    if not encoded.word_count:
        raise ValueError(f"the corpus {corpus} is empty: it contains no words")
    if preprocessor and preprocessor.phrases and preprocessor.phrase_table is None:
        phrase_table = learn_phrases(*encoded.get_excerpt(PHRASE_SAMPLE_TOKENS))
        encoded = join_corpus_phrases(encoded, replace(preprocessor, phrase_table=phrase_table))
    if preprocessor:
        encoded.read_again = encode  # For a model that has another version of the splitting rules.
    return encoded
