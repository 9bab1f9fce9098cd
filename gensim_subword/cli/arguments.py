"""The argparse definition of each command: its options and their help."""

import argparse
import inspect
from collections.abc import Iterable
from typing import Any

from gensim_subword.cli import commands
from gensim_subword.cli.compiling import ONE_CPU_FLAG
from gensim_subword.cli.outputs import FORMATS
from gensim_subword.cli.training import run_train
from gensim_subword.config import ATTENTION_HEADS, DEFAULT_ALPHA
from gensim_subword.formats.quantization import PRECISIONS
from gensim_subword.model import SubwordWord2Vec
from gensim_subword.study.sweep import DEFAULT_LABELS
from gensim_subword.study.systems import SHARED_SETTINGS

_DEFAULT_RATES = ", ".join(f"{rate} with {optimizer}" for optimizer, rate in DEFAULT_ALPHA.items())
# Parameters of SubwordWord2Vec: the type or the choices, and the help.
_MODEL_OPTIONS: dict[str, tuple[Any, str]] = {
    "segmenter": (
        ("hybrid", "bpe", "morfessor", "ngram", "supervised", "none"),
        "how words are split; supervised needs --gold, and none is plain word2vec",
    ),
    "composition": (tuple(ATTENTION_HEADS), "a sum of the pieces, or attention with one head or ten"),
    "position": (("none", "pp", "mp"), "add a position vector to each piece (pp), or multiply by one (mp)"),
    "word_token": (bool, "make the whole word one more piece"),
    "morph_tags": (bool, "give a piece one vector for each of its tags; needs --gold"),
    "train_rare_words": (bool, "let tokens under --min-count train their pieces"),
    "refine": (bool, "add word order and post-processing to the paper's model"),
    "optimizer": (tuple(DEFAULT_ALPHA), "the optimization algorithm"),
    "vector_size": (int, "dimensions of a vector"),
    "epochs": (int, "passes over the corpus (default: from 30 for a small corpus to 5 for a large one)"),
    "window": (int, "context words on each side"),
    "shrink_windows": (bool, "weight context words by their distance"),
    "min_count": (int, "occurrences that a word needs to enter the vocabulary"),
    "max_final_vocab": (int, "keep at most this many words"),
    "max_vocab_size": (int, "prune the counts whenever they exceed this many words"),
    "sample": (float, "frequency above which words are subsampled; 0 keeps all"),
    "alpha": (float, f"initial learning rate (default: {_DEFAULT_RATES})"),
    "min_alpha": (float, "final learning rate"),
    "sg": (int, "1 for skip-gram, 0 for CBOW"),
    "cbow_mean": (int, "in CBOW, 1 averages the context and 0 sums it"),
    "hs": (int, "1 for hierarchical softmax"),
    "negative": (int, "negative samples for each pair"),
    "ns_exponent": (float, "power of the counts by which negatives are drawn"),
    "batch_words": (int, "tokens in a thread's unit of work"),
    "seed": (int, "with --workers 1, the same seed gives the same model"),
    "workers": (int, "threads (default: the available CPUs)"),
}


def configure_command(parser: argparse.ArgumentParser, name: str) -> None:
    """Add the options of the command `name` to its `parser`, and set `run` to the function that implements it."""
    add_arguments, run = {
        "train": (_add_train_arguments, run_train),
        "segment": (_add_word_arguments, commands.run_segment),
        "vectors": (_add_vectors_arguments, commands.run_vectors),
        "similar": (_add_similar_arguments, commands.run_similar),
        "explain": (_add_word_arguments, commands.run_explain),
        "encode": (_add_encode_arguments, commands.run_encode),
        "convert": (_add_convert_arguments, commands.run_convert),
        "compile": (_add_compile_arguments, commands.run_compile),
        "evaluate": (_add_evaluate_arguments, commands.run_evaluate),
        "study": (_add_study_arguments, commands.run_study),
    }[name]
    parser.description = f"{parser.description} {run.__doc__ or ''}"
    parser.add_argument("-v", "--verbose", action="store_true", help="log each step, and show tracebacks")
    parser.set_defaults(run=run)
    add_arguments(parser)


def _add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus",
        metavar="CORPUS",
        help="UTF-8 text, one sentence per line: a file (optionally compressed), a directory, or for train a pipe or -",
    )
    parser.add_argument(
        "--preprocess", action="store_true", help="for raw text: drop punctuation, lower-case, and write digits as #"
    )
    parser.add_argument("--keep-digits", action="store_true", help="--preprocess, but keep the digits")
    parser.add_argument("--phrases", action="store_true", help="--preprocess, and join collocations, as in new_york")
    parser.add_argument("--token-pattern", metavar="REGEX", help="--preprocess, with the matches of REGEX as the words")
    parser.add_argument(
        "--column",
        action="append",
        help="the text's column in a CSV, TSV, JSON Lines or Parquet file, by name or zero-based index; "
        "repeat the option to join several",
    )
    parser.add_argument("--no-header", dest="header", action="store_false", help="the CSV or TSV has no header row")
    parser.add_argument("--turkish", action="store_true", help="--preprocess by Turkish rules for I and apostrophes")
    parser.add_argument("--gold", metavar="FILE", help="words and their morphs, for the supervised segmenter (sms)")


def _add_model_options(parser: argparse.ArgumentParser, names: Iterable[str], note: str, show_defaults: bool) -> None:
    """Add the options `names` without default values, so that `--label` can supply those that the user omits."""
    group = parser.add_argument_group("model options", note)
    parameters = inspect.signature(SubwordWord2Vec).parameters
    for name in names:
        value_type, help_text = _MODEL_OPTIONS[name]
        parsing: dict[str, Any]
        if value_type is bool:
            parsing = {"action": argparse.BooleanOptionalAction}
        elif isinstance(value_type, tuple):
            parsing = {"choices": value_type}
        else:
            parsing = {"type": value_type, "metavar": "N" if value_type is int else "X"}
        if show_defaults and parameters[name].default is not None:
            help_text += f" (default: {str(parameters[name].default).lower()})"
        group.add_argument(f"--{name.replace('_', '-')}", default=argparse.SUPPRESS, help=help_text, **parsing)
    parser.set_defaults(model_options=tuple(names))


def _add_train_arguments(parser: argparse.ArgumentParser) -> None:
    _add_corpus_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="MODEL",
        required=True,
        help="the model file; the suffix .bin, .vec, .txt or .safetensors saves the vectors, as convert does",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace MODEL and the checkpoint if they exist")
    parser.add_argument("--label", help="a configuration of the paper with its settings, such as bpe.ww.pp.mtx")
    parser.add_argument(
        "--start-from",
        metavar="FILE",
        help="fine-tune a model, a fastText .bin or other vectors, whose settings become the defaults",
    )
    parser.add_argument("--whole-words", metavar="FILE", help="words that are never segmented")
    parser.add_argument("--checkpoint", metavar="FILE", help="save the model here after each epoch")
    parser.add_argument("--resume", action="store_true", help="finish the run in --checkpoint, with its options")
    _add_model_options(parser, _MODEL_OPTIONS, "These take precedence over --label.", show_defaults=True)


def _add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a saved model, its vectors, or a fastText .bin")


def _add_word_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    parser.add_argument("words", nargs="*", default=[], metavar="WORD", help="by default, those on standard input")
    parser.add_argument("-i", "--input", metavar="FILE", help="read the words from a file, split at whitespace")


def _add_vectors_arguments(parser: argparse.ArgumentParser) -> None:
    _add_word_arguments(parser)
    parser.add_argument("--vocabulary", action="store_true", help="begin with all words of the vocabulary")


def _add_similar_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    parser.add_argument("words", nargs="*", default=[], metavar="WORD", help="several words stand for their mean")
    parser.add_argument("-i", "--input", metavar="FILE", help="a query on each line (default: standard input)")
    parser.add_argument("--minus", nargs="+", default=[], metavar="WORD", help="words to subtract, as in an analogy")
    parser.add_argument("-n", "--topn", type=int, default=10, metavar="N", help="how many to list (default: 10)")
    parser.add_argument("--min-cosine", type=float, metavar="X", help="omit neighbors with a lower cosine")
    parser.add_argument(
        "--exclude-variants", action="store_true", help="skip the query's inflections, misspellings and look-alikes"
    )
    parser.add_argument(
        "--format",
        choices=("tsv", "solr"),
        default="tsv",
        help="solr prints a synonyms file for Solr, Elasticsearch or OpenSearch (default: tsv)",
    )


def _add_encode_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    parser.add_argument("-i", "--input", metavar="FILE", help="a text on each line (default: standard input)")
    parser.add_argument("-o", "--output", metavar="FILE", help="write here, as a NumPy array if it ends in .npy")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("--unweighted", dest="weighted", action="store_false", help="disable SIF weighting")
    parser.add_argument("--normalize", action="store_true", help="scale each nonzero row to unit length")


def _add_convert_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="INPUT", help="a model or vectors, in any of the formats")
    parser.add_argument("output", metavar="OUTPUT", help="the file to write")
    parser.add_argument(
        "--to",
        choices=FORMATS,
        help="the format; by default that of the suffix (.bin, .vec, .txt, .safetensors), or else native",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace OUTPUT if it exists")
    parser.add_argument("--reduce", type=int, metavar="N", help="keep N dimensions, by PCA")
    words = parser.add_mutually_exclusive_group()
    words.add_argument("--limit", type=int, metavar="N", help="keep the first N words")
    words.add_argument("--restrict", metavar="FILE", help="make the words in FILE the vocabulary")
    parser.add_argument(
        "--prune",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="with either, delete all text of the removed words (the default); --no-prune keeps OOV vectors unchanged",
    )
    parser.add_argument(
        "--fit-pieces",
        action="store_true",
        help="fit new pieces, so that plain vectors support OOV words",
    )
    parser.add_argument(
        "--fuse-pretrained",
        metavar="MODEL",
        help="fuse with a model2vec model (Hub name or directory) or a vector file",
    )
    parser.add_argument(
        "--fuse-weight", type=float, metavar="W", help="that model's weight, from 0 to 1; by default it is estimated"
    )
    parser.add_argument("--quantise", "--quantize", choices=tuple(PRECISIONS), help="safetensors: the dtype")
    parser.add_argument("--min-piece-words", type=int, metavar="N", help="safetensors: drop pieces of fewer words")
    parser.add_argument("--buckets", type=int, metavar="N", help="fasttext: the number of n-gram rows")


def _add_compile_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", metavar="MODEL", help="a saved model, its vectors, or a fastText .bin")
    parser.add_argument("--portable", action="store_true", help="for every CPU of this architecture, not just this one")
    parser.add_argument(ONE_CPU_FLAG, dest="is_one_cpu", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--train", action="store_true", help="compile for training too, though a MODEL is given")
    parser.add_argument("--label", help="a configuration of the paper to compile for, such as bpe.ww.pp.mtx")
    parser.add_argument("--gold", metavar="FILE", help="words and their morphs, for the supervised segmenter (sms)")
    parser.set_defaults(whole_words=None)
    _add_model_options(parser, _MODEL_OPTIONS, "As for train.", show_defaults=True)


def _add_task_arguments(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("tasks", "Give at least one. Parsing and typing need the study extra.")
    group.add_argument(
        "--pairs",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="similarity: two words and a score a line",
    )
    group.add_argument("--treebank", metavar="PREFIX", help="parsing: PREFIX.{train,dev,test}.conllu")
    group.add_argument("--typing", metavar="PREFIX", help="entity typing: PREFIX.{train,dev,test}.tsv")
    group.add_argument("--preset", choices=("small", "paper"), default="small", help="network size (default: small)")
    group.add_argument("--device", default="cpu", help="where the networks run, such as cuda (default: cpu)")
    return group


def _add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    group = _add_task_arguments(parser)
    group.add_argument(
        "--analogies", metavar="FILE", help="four words a line, optionally in sections that begin with ': name'"
    )
    group.add_argument("--gold", metavar="FILE", help="segmentation: words and their morphs")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="seed of the networks (default: 1)")


def _parse_named_file(text: str) -> tuple[str, str]:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"expected NAME=FILE, got {text!r}")
    return name, path


def _add_study_arguments(parser: argparse.ArgumentParser) -> None:
    _add_corpus_arguments(parser)
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the output directory; a rerun resumes")
    parser.add_argument(
        "--labels",
        nargs="+",
        action="extend",
        metavar="LABEL",
        help="labels such as bpe.ww.pp.mtx, quoted patterns such as 'bpe.*', paper for its 60, and the baselines sgns, "
        f"ft, default and random (default: {' '.join(DEFAULT_LABELS)})",
    )
    parser.add_argument(
        "--vectors",
        nargs="+",
        action="extend",
        type=_parse_named_file,
        default=[],
        metavar="NAME=FILE",
        help="existing vectors as a baseline: a saved model, a fastText .bin, or a word2vec or GloVe file",
    )
    parser.add_argument("--alpha", type=float, metavar="X", help="the labels' AdaGrad rate (default: 0.15)")
    parser.add_argument(
        "--paper-settings",
        action="store_true",
        help="use the paper's sample and rates, which undertrain a small corpus",
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[1], metavar="N", help="a model for each (default: 1)")
    parser.add_argument("--keep-models", action="store_true", help="save each model's vectors in DIR/models")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    _add_task_arguments(parser)
    note = "For all models. By default the paper's, with a sample that suits the corpus."
    _add_model_options(parser, (*SHARED_SETTINGS, "workers"), note, show_defaults=False)
