"""Measure quality against training time for this library, fastText and gensim, and draw a chart of it.

Each trains skip-gram on the English corpus with its own defaults, and ours also with fewer epochs. Quality is the mean
of the scoreboard without typos and forms, on which gensim's Word2Vec cannot score. It needs an idle machine.
"""

from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib.pyplot as plt
from reporting import format_score, print_table
from systems import measure_training
from tasks import CATEGORIES, compute_category_means, load_suite
from workspace import Workspace, append_run_log, create_argument_parser, open_workspace, read_run_log

Run = dict[str, Any]

DEFAULT_EPOCHS = 5
# Our default runs before and after fastText's, since a machine's speed drifts.
RUNS = [("ours", 5), ("fastText", 5), ("ours", 5), ("ours", 1), ("ours", 2), ("gensim Word2Vec", 5)]
LABELS = {"ours": "gensim_subword", "fastText": "fastText", "gensim Word2Vec": "gensim Word2Vec"}
OOV_CATEGORIES = ("typos", "forms")


def complete_runs(workspace: Workspace, log: Path) -> list[Run]:
    corpus, suite = workspace.get_corpus_path("en"), load_suite(workspace, "en")
    for system, epochs in RUNS[len(read_run_log(log)) :]:
        cost = measure_training(system, corpus, words=suite.words, epochs=epochs)
        run = {"system": system, "epochs": epochs, "seconds": cost.seconds, "peak_megabytes": cost.peak_megabytes}
        append_run_log(log, run | compute_category_means(suite.score_matrix(cost.vectors)))
    return read_run_log(log)


def compute_quality(run: Run) -> float:
    return fmean(run[category] for category in CATEGORIES if category not in OOV_CATEGORIES)


def draw_chart(runs: list[Run], path: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "0"}
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    for (system, label), marker in zip(LABELS.items(), "os^", strict=True):
        points = {}
        for epochs in sorted({run["epochs"] for run in runs if run["system"] == system}):
            repeats = [run for run in runs if (run["system"], run["epochs"]) == (system, epochs)]
            points[epochs] = fmean(run["seconds"] for run in repeats), fmean(map(compute_quality, repeats))
            text = f"{epochs} (default)" if epochs == DEFAULT_EPOCHS else str(epochs)
            axes.annotate(text, points[epochs], (0, 7), textcoords="offset points", ha="center", fontsize=9)
        axes.plot(*zip(*points.values(), strict=True), marker=marker, label=label)
    axes.set(xscale="log", xlabel="Seconds on two threads (points are labelled with epochs)")
    axes.set(ylabel="Mean score on seven kinds of task", title="17 million words of English")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower center")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--chart", type=Path, default=Path("quality-against-time.svg"), help="the file to write")
    parser.add_argument("--log", type=Path, help="completed runs, which are not repeated (default: in the cache)")
    arguments = parser.parse_args()
    workspace = open_workspace(arguments)
    runs = complete_runs(workspace, arguments.log or workspace.cache / "headline.jsonl")
    rows = [
        [
            LABELS[run["system"]],
            run["epochs"],
            f"{run['seconds']:.1f}",
            f"{run['peak_megabytes']:.0f}",
            *map(format_score, [compute_quality(run), *map(run.get, CATEGORIES)]),
        ]
        for run in runs
    ]
    print_table("English", ["System", "Epochs", "Seconds", "Peak MB", "Mean of seven", *CATEGORIES], rows)
    draw_chart(runs, arguments.chart)


if __name__ == "__main__":
    main()
