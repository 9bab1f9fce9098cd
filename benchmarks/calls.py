"""Time the calls and commands for raw text, tables, fastText files and transforms, on a small and a large corpus.

A warm-up run on the small corpus compiles the kernels. A command's time includes interpreter startup.
"""

import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow
from gensim.models import KeyedVectors
from gensim.test.utils import datapath
from pyarrow import parquet
from reporting import measure_seconds, print_table
from workspace import LANGUAGES, create_argument_parser, open_workspace

from gensim_subword import Preprocessor, SubwordKeyedVectors, SubwordWord2Vec
from gensim_subword.preprocessing import read_corpus

Calls = Iterator[tuple[str, Callable[[], object]]]

ONE_EPOCH = {"epochs": 1}
QUERY_COUNT = 5000
UPDATE_LINE_COUNT = 100


def make_command(*arguments: object) -> Callable[[], object]:
    line = [sys.executable, "-m", "gensim_subword", *map(str, arguments), "--overwrite"]
    return partial(subprocess.run, line, check=True, capture_output=True)


def write_tables(texts: list[str], directory: Path) -> list[Path]:
    paths = [directory / f"texts.{suffix}" for suffix in ("csv", "jsonl", "parquet")]
    with paths[0].open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "body"), *enumerate(texts)])
    paths[1].write_text(
        "".join(json.dumps({"id": index, "body": text}) + "\n" for index, text in enumerate(texts)), "utf-8"
    )
    parquet.write_table(pyarrow.table({"id": range(len(texts)), "body": texts}), paths[2])
    return paths


def generate_text_calls(corpus: Path, texts: list[str], directory: Path) -> Calls:
    yield "`Preprocessor` on every line", lambda: list(map(Preprocessor(), texts))
    yield "`read_corpus` of the text", partial(read_corpus, corpus, True)
    tables = write_tables(texts, directory)
    for table in tables:
        yield f"`read_corpus` of a `{table.suffix}` column", partial(read_corpus, table, True, column="body")
    yield "One epoch", partial(SubwordWord2Vec, corpus_file=corpus, **ONE_EPOCH)
    yield "One epoch on strings, `preprocess=True`", partial(SubwordWord2Vec, texts, preprocess=True, **ONE_EPOCH)
    phrases = Preprocessor(phrases=True)
    yield "One epoch with phrases", partial(SubwordWord2Vec, corpus_file=corpus, preprocess=phrases, **ONE_EPOCH)
    yield "One epoch, `segmenter=None`", partial(SubwordWord2Vec, corpus_file=corpus, segmenter=None, **ONE_EPOCH)
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in ONE_EPOCH.items())
    training = make_command(
        "train", tables[1], "--column", "body", "--preprocess", "--output", directory / "model", *flags
    )
    yield "`train --column --preprocess`, one epoch", training


def generate_vector_calls(texts: list[str], directory: Path) -> Calls:
    model, exported, queries = directory / "model", directory / "model.bin", directory / "queries.txt"
    wv = SubwordWord2Vec.load(model).wv
    plain = KeyedVectors(wv.vector_size)
    plain.add_vectors(wv.index_to_key, wv.vectors)
    queries.write_text("\n".join(texts[:QUERY_COUNT]), "utf-8")
    yield f"`encode`, up to {QUERY_COUNT:,} lines", partial(wv.encode, texts[:QUERY_COUNT])
    yield "The command `encode`", make_command("encode", model, "--input", queries, "--output", directory / "texts.npy")
    yield (
        f"`most_similar_batch`, up to {QUERY_COUNT:,} words",
        partial(wv.most_similar_batch, wv.index_to_key[:QUERY_COUNT]),
    )
    yield (
        "The same with `exclude_variants`",
        partial(wv.most_similar_batch, wv.index_to_key[:QUERY_COUNT], exclude_variants=True),
    )
    yield "`align_to`", partial(wv.align_to, plain)
    yield "`transformed`", partial(wv.transformed, wv.vectors[: wv.vector_size])
    yield "`reduced(50)`", partial(wv.reduced, 50)
    yield "`restricted` to half", partial(wv.restricted, wv.index_to_key[::2])
    yield "`convert --reduce 50`", make_command("convert", model, directory / "small.safetensors", "--reduce", 50)
    yield "`SubwordWord2Vec.from_keyed_vectors`", partial(SubwordWord2Vec.from_keyed_vectors, plain)
    yield "`save_fasttext`", partial(wv.save_fasttext, exported)
    yield "`save_pretrained`", partial(wv.save_pretrained, directory / "pretrained")
    yield "`save_safetensors`", partial(wv.save_safetensors, directory / "vectors.safetensors")
    yield "`load_fasttext`", partial(SubwordKeyedVectors.load_fasttext, exported)
    yield "`from_fasttext`", partial(SubwordWord2Vec.from_fasttext, exported)
    yield "`convert` from `.bin`", make_command("convert", exported, directory / "native")
    update = [text.split() for text in texts[:UPDATE_LINE_COUNT]]
    trained = SubwordWord2Vec.load(model)
    yield f"`build_vocab(update=True)`, {UPDATE_LINE_COUNT} lines", partial(trained.build_vocab, update, update=True)
    yield "`train` on them", partial(trained.train, update, total_examples=len(update), epochs=5)


def time_calls(corpus: Path) -> dict[str, float]:
    texts, seconds = corpus.read_text("utf-8").splitlines(), {}
    with tempfile.TemporaryDirectory() as directory:
        for calls in (
            generate_text_calls(corpus, texts, Path(directory)),
            generate_vector_calls(texts, Path(directory)),
        ):
            for name, call in calls:
                seconds[name] = measure_seconds(call)
    return seconds


if __name__ == "__main__":
    parser = create_argument_parser(__doc__)
    parser.add_argument("--language", choices=LANGUAGES, default="tr", help="of the large text (default: tr)")
    arguments = parser.parse_args()
    *_, small = (time_calls(Path(datapath("lee_background.cor"))) for _ in range(2))
    large = time_calls(open_workspace(arguments).get_corpus_path(arguments.language))
    rows = ([name, f"{small[name]:.3f}", f"{large[name]:.2f}"] for name in small)
    print_table("Seconds", ["Call", "Lee corpus", arguments.language], rows)
