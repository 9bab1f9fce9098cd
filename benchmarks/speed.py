"""Time complete training calls with default settings, against gensim or another version. It needs an idle machine."""

import json
import statistics
import sys
from itertools import product
from pathlib import Path
from typing import Any

from reporting import format_score, print_table
from systems import TrainingCost, measure_training
from workspace import Workspace, create_argument_parser, open_workspace

CONFIGURATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "mtx": {"composition": "mtx"},
    "ngram": {"segmenter": "ngram"},
    "bpe": {"segmenter": "bpe"},
    "bpe mtx": {"segmenter": "bpe", "composition": "mtx"},
    "bpe pp mtx": {"segmenter": "bpe", "position": "pp", "composition": "mtx"},
}
AVX2_ONLY = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,-avx512f"}


def print_costs(
    name: str, costs: list[TrainingCost], model_path: Path | None = None, **baselines: TrainingCost
) -> None:
    seconds = [cost.seconds for cost in costs]
    median = statistics.median(seconds)
    parts = [f"{median:.1f} s ({min(seconds):.1f} to {max(seconds):.1f})", f"peak {costs[0].peak_megabytes:.0f} MB"]
    parts += [f"saved {model_path.stat().st_size / 1e6:.0f} MB"] if model_path else []
    parts += [f"{cost.seconds / median:.1f}x {baseline}" for baseline, cost in baselines.items()]
    print(f"{name:32}", ", ".join(parts), flush=True)


def compare_configurations(workspace: Workspace, repeats: int) -> None:
    corpus, model_path = workspace.get_corpus_path("en"), workspace.cache / "ours.model"
    for name, options in CONFIGURATIONS.items():
        print_costs(name, [measure_training("ours", corpus, model_path, **options) for _ in range(repeats)], model_path)


def compare_variations(workspace: Workspace, repeats: int) -> None:
    """Change one option of the default at a time. The cases are interleaved, since a machine's speed drifts."""
    english = workspace.get_corpus_path("en")
    cases: dict[str, dict[str, Any]] = {
        "default": {"corpus": english},
        "list of token lists": {"corpus": english, "from_lists": True},
        "300 dimensions": {"corpus": english, "vector_size": 300},
        "AVX2 only": {"corpus": english, "environment": AVX2_ONLY},
        "Finnish": {"corpus": workspace.get_corpus_path("fi")},
    }
    rounds = [
        {name: measure_training("ours", **arguments) for name, arguments in cases.items()} for _ in range(repeats)
    ]
    for name in cases:
        print_costs(name, [costs[name] for costs in rounds])


def compare_objectives(workspace: Workspace, repeats: int) -> None:
    """Train one epoch on a quarter of the corpus, since gensim's FastText is slow. AdaGrad's baseline is SGD."""
    lines, corpus = (
        workspace.get_corpus_path("en").read_bytes().splitlines(keepends=True),
        workspace.cache / "en-quarter.txt",
    )
    corpus.write_bytes(b"".join(lines[: len(lines) // 4]))
    for name, shared, ours in (
        ("CBOW", {"sg": 0}, {}),
        ("hs=1", {"hs": 1, "negative": 0}, {}),
        ("AdaGrad", {}, {"optimizer": "adagrad"}),
    ):
        baseline = measure_training("gensim FastText", corpus, epochs=1, **shared)
        print_costs(f"{name}, gensim FastText", [baseline])
        print_costs(
            name,
            [measure_training("ours", corpus, epochs=1, **shared, **ours) for _ in range(repeats)],
            FastText=baseline,
        )


def compare_with_checkout(workspace: Workspace, repeats: int, checkout: Path) -> None:
    """Alternate between the library in `checkout` and this one, with a new seed for each pair, and score both."""
    # Each child process imports this module before it selects a version, and `tasks` would import this one.
    from tasks import CATEGORIES, compute_category_means, load_suite

    for language, name in (("en", "default"), ("fi", "default"), ("en", "bpe mtx")):
        corpus, suite = workspace.get_corpus_path(language), load_suite(workspace, language)
        runs: dict[Path | None, list[dict[str, float]]] = {checkout: [], None: []}
        for seed, root in product(range(1, repeats + 1), runs):
            cost = measure_training("ours", corpus, words=suite.words, checkout=root, seed=seed, **CONFIGURATIONS[name])
            run = {"call": cost.seconds, "outside epochs": cost.seconds - cost.epoch_seconds}
            scores = suite.score_matrix(cost.vectors)
            runs[root].append(run | compute_category_means(scores))
            print(json.dumps([language, name, root and root.name, seed, run, scores]), file=sys.stderr)
        rows = []
        for key in ("call", "outside epochs"):
            other, ours = ([run[key] for run in side] for side in runs.values())
            ratios = [first / second for first, second in zip(other, ours, strict=True)]
            medians = (f"{statistics.median(values):.2f}" for values in (other, ours, ratios))
            rows.append([f"Seconds, {key}", *medians])
        for key in filter(runs[None][0].__contains__, CATEGORIES):
            other_mean, mean = (statistics.fmean(run[key] for run in side) for side in runs.values())
            rows.append([key, format_score(other_mean), format_score(mean), format_score(mean - other_mean, True)])
        print_table(f"{language} {name}", ["", checkout.name, "This version", "Speedup or gain"], rows)


if __name__ == "__main__":
    tables = {
        "configurations": compare_configurations,
        "variations": compare_variations,
        "modes": compare_objectives,
    }
    parser = create_argument_parser(__doc__)
    parser.add_argument("--against", type=Path, help="a checkout of another version, to time alternately with this one")
    parser.add_argument("--tables", nargs="*", choices=tables, default=list(tables))
    parser.add_argument("--repeats", type=int, default=3, help="runs of each of our configurations")
    arguments = parser.parse_args()
    for name in arguments.tables:
        print(f"\n{name}", flush=True)
        tables[name](open_workspace(arguments), arguments.repeats)
    if arguments.against:
        compare_with_checkout(open_workspace(arguments), arguments.repeats, arguments.against)
