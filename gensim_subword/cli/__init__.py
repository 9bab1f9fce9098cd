"""The `gensim-subword` command. `arguments` defines the options; `training` and `commands` implement the commands."""

import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

import gensim_subword
from gensim_subword._util.garbage_collector import pause_garbage_collector
from gensim_subword.cli.console import PROGRAM, ArgumentParser, format_error, print_message

# A shell's exit codes for a process that a signal ended.
_EXIT_SIGINT = 130
_EXIT_SIGPIPE = 141

_COMMANDS = {
    "train": "Train a model on a corpus and save it.",
    "segment": "Split words into subwords with the model's segmenter.",
    "vectors": "Print the vectors of words, including out-of-vocabulary ones, in word2vec's text format.",
    "similar": "List the nearest neighbors of a word, which may be out of vocabulary.",
    "explain": "Show the subwords that a word's vector is composed from, with their weights.",
    "encode": "Print a sentence vector for each line of text, with SIF weighting.",
    "convert": "Write vectors in another format, optionally with fewer words, dimensions or bits.",
    "compile": "Build the JIT cache, so that later programs need not compile.",
    "evaluate": "Score a model, which may also be gensim's, fastText's, or a word2vec or GloVe file.",
    "study": "Train many configurations, score them, and report which is best.",
}


def _create_parser(command: str | None) -> ArgumentParser:
    """Define only the options of `command`, so that `--help` and `--version` import neither gensim nor Numba."""
    parser = ArgumentParser(PROGRAM, description="Train, query and compare word vectors composed from subwords.")
    parser.add_argument("--version", action="version", version=gensim_subword.__version__)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name == command:
            from gensim_subword.cli.arguments import configure_command

            configure_command(subparser, name)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    is_program = arguments is None
    arguments = sys.argv[1:] if arguments is None else arguments
    with pause_garbage_collector():
        options = _create_parser(arguments[0] if arguments else None).parse_args(arguments)
        from tqdm.contrib.logging import logging_redirect_tqdm

        if is_program:
            gc.freeze()  # Later collections, including that at exit, then skip the imported modules.
    options.arguments = arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf8", errors="surrogateescape")
    logging.basicConfig(format="%(message)s", level=logging.INFO if options.verbose else logging.WARNING)
    try:
        with logging_redirect_tqdm():
            options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print_message("interrupted")
        return _EXIT_SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return _EXIT_SIGPIPE
    except Exception as error:
        if options.verbose:
            raise
        print_message(f"error: {format_error(error)}")
        return 1
    return 0
