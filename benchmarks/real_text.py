"""Benchmarks on text as users have it, rather than on clean corpora.

raw     how often a recased word retrieves itself
ids     nearest neighbors of identifiers in random walks over planted communities, against gensim
junk    time and memory on a crawl with many tokens that occur once, against gensim
small   `SubwordVectorizer` trained on a few thousand entity names
"""

import string
import uuid
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors, Word2Vec
from reporting import print_table
from sklearn.linear_model import LogisticRegression
from systems import measure_training
from workspace import HYPERPARAMETERS, Workspace, create_argument_parser, open_workspace

from gensim_subword import Preprocessor, SubwordKeyedVectors, SubwordWord2Vec
from gensim_subword.integrations.sklearn import SubwordVectorizer

FREQUENT_WORD_COUNT = 2000
FORM_PROBABILITIES = {"{}": 0.75, "{},": 0.08, "{}.": 0.06, "({}": 0.01, "{})": 0.01, "“{}”": 0.01, "title": 0.08}
NODE_COUNT, COMMUNITY_COUNT, WALK_COUNT, WALK_LENGTH = 3000, 60, 5000, 20
STAY_PROBABILITY = 0.55

type Corpus = list[list[str]]
type IdGenerator = Callable[[int, np.random.Generator], str]


def to_upper(word: str, language: str) -> str:
    return (word.replace("i", "İ") if language == "tr" else word).upper()


def to_title(word: str, language: str) -> str:
    return to_upper(word[0], language) + word[1:]


def simulate_raw_text(lines: list[str], language: str) -> list[str]:
    """Add capitals and punctuation at random, since the corpora have none."""
    rng, texts = np.random.default_rng(1), []
    for words in map(str.split, lines):
        forms = rng.choice(list(FORM_PROBABILITIES), len(words), p=list(FORM_PROBABILITIES.values())).tolist()
        pairs = zip(words, forms, strict=True)
        texts.append(" ".join(to_title(w, language) if form == "title" else form.format(w) for w, form in pairs))
    return texts


def print_case_recall(wv: SubwordKeyedVectors, language: str) -> None:
    words = list(islice(filter(str.isalpha, wv.index_to_key), FREQUENT_WORD_COUNT))
    queries_by_case = {
        "Title": [to_title(word, language) for word in words],
        "UPPER": [to_upper(word, language) for word in words],
        "str.upper": [word.upper() for word in words],
    }
    for case, queries in queries_by_case.items():
        pairs = zip(queries, words, strict=True)
        hits = [query in wv and wv.most_similar(query, topn=1)[0][0] == word for query, word in pairs]
        print(f"{language}\t{case}\t{np.mean(hits):.2%} of {len(words)} words retrieve themselves first")


def benchmark_raw_text(workspace: Workspace, language: str, line_count: int | None) -> None:
    texts = simulate_raw_text(workspace.read_lines(language, line_count), language)
    model = SubwordWord2Vec(texts, preprocess=Preprocessor(language=language), **HYPERPARAMETERS)
    print_case_recall(model.wv, language)


def make_id_generator(alphabet: str, length: int) -> IdGenerator:
    return lambda _, rng: "".join(rng.choice(list(alphabet), length))


ID_GENERATORS: dict[str, IdGenerator] = {
    "1234": lambda node, _: str(node),
    "SKU-001234": lambda node, _: f"SKU-{node:06}",
    "user_1234": lambda node, _: f"user_{node}",
    "9f3ac07e": make_id_generator("0123456789abcdef", 8),
    "a UUID": lambda _, rng: str(uuid.UUID(bytes=rng.bytes(16))),
    "dQw4w9WgXcQ": make_id_generator(string.ascii_letters + string.digits + "-_", 11),
    "qzkwpa": make_id_generator(string.ascii_lowercase, 6),
}
NAME_FORMATS = ("http://example.org/resource/{}", "user_{}", "dbr:{}", "{}")


def generate_walks(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return walks that stay in their community with STAY_PROBABILITY, and each node's community."""
    community_nodes = rng.permutation(NODE_COUNT).reshape(COMMUNITY_COUNT, -1)
    visited = rng.integers(COMMUNITY_COUNT, size=(WALK_COUNT, WALK_LENGTH))
    for step in range(1, WALK_LENGTH):
        visited[:, step] = np.where(rng.random(WALK_COUNT) < STAY_PROBABILITY, visited[:, step - 1], visited[:, step])
    community_size = community_nodes.shape[1]
    walks = community_nodes[visited, rng.integers(community_size, size=visited.shape)]
    return walks, community_nodes.argsort(axis=None) // community_size


def compute_precision_at_10(vectors: np.ndarray, communities: np.ndarray) -> float:
    """Return the fraction of each node's ten nearest neighbors that belong to its community."""
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    similarities = unit_vectors @ unit_vectors.T
    np.fill_diagonal(similarities, -np.inf)
    nearest = np.argpartition(-similarities, 10)[:, :10]
    return float((communities[nearest] == communities[:, np.newaxis]).mean())


def train_on_walks(model_class: type[Word2Vec], walks: Corpus, prose: Corpus, setting: str, seed: int) -> KeyedVectors:
    first_corpus = {"Alone": walks, "Among English": walks + prose, "In an update": prose}[setting]
    model = model_class(first_corpus, sg=1, min_count=1, workers=2, seed=seed)
    if first_corpus is prose:
        model.build_vocab(walks, update=True)
        model.train(walks, total_examples=len(walks), epochs=model.epochs)
    return model.wv


def benchmark_ids(workspace: Workspace, seed: int, spellings: list[str] | None) -> None:
    rng = np.random.default_rng(seed)
    walks, communities = generate_walks(rng)
    prose = [line.split() for line in workspace.read_lines("en", 1000)]
    words = sorted({word for sentence in prose for word in sentence if word.isalpha()})
    names = rng.choice(words, NODE_COUNT + 1, replace=False).tolist()
    key_sets = {
        name: [generate(node, rng) for node in range(NODE_COUNT + 1)] for name, generate in ID_GENERATORS.items()
    }
    key_sets |= {template.format("austria"): list(map(template.format, names)) for template in NAME_FORMATS}
    runs = [("gensim's skip-gram", Word2Vec, key_sets["SKU-001234"])]
    runs += [(name, SubwordWord2Vec, key_sets[name]) for name in spellings or key_sets]
    settings, rows = ["Alone", "Among English", "In an update"], []
    for name, model_class, (*keys, oov_key) in runs:
        text = [[keys[node] for node in walk] for walk in walks.tolist()]
        rows.append([name])
        for setting in settings[:1] if name == "austria" else settings:  # Bare names would be the words of the prose.
            wv = train_on_walks(model_class, text, prose, setting, seed)
            rows[-1].append(f"{compute_precision_at_10(wv[keys], communities):.3f}" + " (OOV)" * (oov_key in wv))
    title = "Precision at 10 in walks over planted communities. (OOV): an untrained id has a vector"
    print_table(title, ["Ids", *settings], [row + [""] * (len(settings) + 1 - len(row)) for row in rows])


def write_crawl(workspace: Workspace, junk_token_count: int) -> Path:
    """Write a million words of English mixed with URLs, hashes and numbers that occur once."""
    path, rng, word_count = workspace.cache / f"crawl-{junk_token_count}.txt", np.random.default_rng(0), 0
    with workspace.get_corpus_path("en").open(encoding="utf-8") as lines, path.open("w", encoding="utf-8") as file:
        while word_count < 10**6:
            tokens = next(lines).split()
            word_count += len(tokens)
            for number in rng.integers(2**62, size=round(len(tokens) * junk_token_count / 10**6)).tolist():
                forms = (f"https://example.com/{number % 97}/{number:x}", f"{number:016x}", str(number % 10**12))
                tokens.append(forms[number % 3])
            rng.shuffle(tokens)
            print(*tokens, file=file)
    return path


def benchmark_junk(workspace: Workspace) -> None:
    rows = []
    for tokens in (300_000, 3_000_000):
        path = write_crawl(workspace, tokens)
        costs = [measure_training(system, path, epochs=5) for system in ("ours", "gensim Word2Vec")]
        rows.append([f"{tokens:,}", *(f"{cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB" for cost in costs)])
        path.unlink()
    print_table("A million words among junk", ["Junk tokens", "Ours", "gensim's skip-gram"], rows)


def benchmark_small_corpus(workspace: Workspace) -> None:
    rows = []
    for language in ("de", "en", "fi"):
        files = (workspace.data / "typing" / f"{language}.{split}.tsv" for split in ("train", "test"))
        (names, types), (test_names, test_types) = (
            zip(*(line.split("\t") for line in file.read_text("utf-8").splitlines()[:7000]), strict=True)
            for file in files
        )
        vectorizer = SubwordVectorizer().fit(names)
        mean_cosine = np.sum(vectorizer.wv_.get_normed_vectors().mean(axis=0) ** 2)
        classifier = LogisticRegression(max_iter=300).fit(vectorizer.transform(names), types)
        accuracy = classifier.score(vectorizer.transform(test_names), test_types)
        majority = test_types.count(max(set(types), key=types.count)) / len(test_types)
        rows.append([language, f"{len(names):,}", f"{mean_cosine:.2f}", f"{accuracy:.3f}", f"{majority:.3f}"])
    header = ["Language", "Names", "Mean cosine", "Typing accuracy", "Majority baseline"]
    print_table("SubwordVectorizer on names alone", header, rows)


def main() -> None:
    benchmarks = {"junk": benchmark_junk, "small": benchmark_small_corpus}
    parts = ["raw", "ids", *benchmarks]
    parser = create_argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--languages", nargs="+", default=["en", "tr"], help="languages of the part raw")
    parser.add_argument("--lines", type=int, help="maximum number of lines per corpus in the part raw")
    parser.add_argument("--spellings", nargs="+", help="rows of the part ids, such as SKU-001234 or user_austria")
    parser.add_argument("--seed", type=int, default=0, help="seed of the part ids")
    arguments = parser.parse_args()
    workspace = open_workspace(arguments)
    for part in arguments.parts:
        if part == "raw":
            for language in arguments.languages:
                benchmark_raw_text(workspace, language, arguments.lines)
        elif part == "ids":
            benchmark_ids(workspace, arguments.seed, arguments.spellings)
        else:
            benchmarks[part](workspace)


if __name__ == "__main__":
    main()
