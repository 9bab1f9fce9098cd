"""Option validation, the paper's configuration labels, and every hyperparameter with its meaning.

"The paper" is Zhu, Vulić and Korhonen (2019). A piece is a subword. docs/model.md explains the algorithm.
"""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

POSITIONS = (None, "pp", "mp")
ATTENTION_HEADS = {"add": 0, "att": 1, "mtx": 10}
DEFAULT_ALPHA = {"sgd": 0.05, "adagrad": 0.15}

MAX_VECTOR_SIZE = 65_536
MAX_WORKERS = 4096
MAX_NEGATIVE = 10_000
MAX_BATCH_WORDS = 10**9


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def require_number(name: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf) -> float:
    """Return `value` as a float, or raise a ValueError unless it is finite and within the inclusive bounds."""
    if isinstance(value, Real) and math.isfinite(value) and minimum <= float(value) <= maximum:
        return float(value)
    bounds = ""
    if maximum < math.inf:
        bounds = f" from {minimum} to {maximum}"
    elif minimum > -math.inf:
        bounds = f" of at least {minimum}"
    raise ValueError(f"{name} must be a finite number{bounds}; got {value!r}")


def require_integer(name: str, value: Any, minimum: int, maximum: float = math.inf) -> int:
    """Return `value` as an int, or raise a ValueError unless it is integral and within the inclusive bounds."""
    if not require_number(name, value, minimum, maximum).is_integer():
        raise ValueError(f"{name} must be a whole number; got {value!r}")
    return int(value)


def require_workers(workers: Any) -> int | None:
    """Validate a thread count. None stands for the CPUs that are available when the threads start."""
    return None if workers is None else require_integer("workers", workers, 1, MAX_WORKERS)


def require_words(name: str, words: Any) -> None:
    """Reject a single string, which would be iterated as characters."""
    if isinstance(words, str):
        raise TypeError(f"{name} must be a collection of words, as in [{words!r}]")


def check_training_settings(settings: Mapping[str, Any]) -> None:
    """Validate the model's settings. This runs before every training run, because the kernels have no bounds checks."""
    require_integer("vector_size", settings["vector_size"], 1, MAX_VECTOR_SIZE)
    require_workers(settings["workers"])
    require_integer("negative", settings["negative"], 0, MAX_NEGATIVE)
    require_integer("batch_words", settings["batch_words"], 1, MAX_BATCH_WORDS)
    require_integer("seed", settings["seed"] or 0, 0, 2**32 - 1)
    require_integer("window", settings["window"], 1)
    if settings["epochs"] is not None:
        require_integer("epochs", settings["epochs"], 1)
    for name in ("max_vocab_size", "max_final_vocab"):
        require_integer(name, settings[name] or 0, 0)
    for name in ("alpha", "min_alpha", "min_count"):
        require_number(name, settings[name], 0)
    require_number("sample", settings["sample"] or 0, 0)
    require_number("ns_exponent", settings["ns_exponent"])
    for name in ("sg", "hs", "cbow_mean", "train_rare_words", "refine"):
        require_choice(name, settings[name], (0, 1))
    require_choice("optimizer", settings["optimizer"], DEFAULT_ALPHA)
    if not settings["alpha"] and not settings["min_alpha"]:
        raise ValueError("with alpha=0 and min_alpha=0 nothing would be trained: set alpha to a positive learning rate")
    if not settings["hs"] and not settings["negative"]:
        raise ValueError("with hs=0 and negative=0 nothing would be trained: set hs=1, or negative to 1 or more")


def choose_epochs(token_count: int) -> int:
    """Return the value of `epochs=None` for a corpus size. A smaller corpus gets more epochs, but less total work."""
    epochs = int(MIN_EPOCHS * math.sqrt(LARGE_CORPUS_TOKENS / max(token_count, 1)))
    return min(max(epochs, MIN_EPOCHS), MAX_EPOCHS)


@dataclass(frozen=True)
class SubwordOptions:
    """The constructor arguments that define how a word's subwords are composed into its vector."""

    composition: str = "add"
    position: str | None = None
    word_token: bool = True
    morph_tags: bool = False

    def __post_init__(self) -> None:
        require_choice("composition", self.composition, ATTENTION_HEADS)
        require_choice("position", self.position, POSITIONS)
        require_choice("word_token", self.word_token, (True, False))
        require_choice("morph_tags", self.morph_tags, (True, False))
        if self.morph_tags and self.position:
            raise ValueError(
                f"morph_tags=True excludes position={self.position!r}: use position=None, or morph_tags=False, "
                "which makes the tags the positions for 'pp' and 'mp'"
            )


@dataclass(frozen=True)
class RefinementConfig:
    """The hyperparameters of `refine=True` that are saved with a model, so that further training keeps them."""

    frequent_count: int = 300
    """Minimum count from which a word trains only its word token, and skips its subwords."""
    ample_count: int = 200
    """In skip-gram, the count after subsampling above which only some of a word's occurrences are center words."""
    context_rate: float = 0.6
    """In skip-gram, the learning-rate factor of the context vectors."""
    piece_rate: float = 2.0
    """With SGD, the learning-rate factor of the words that train their subwords."""
    word_order: float = 1.5
    """Scale of the factors that depend on a context word's offset. 0 ignores word order."""
    far_weight: float = 0.13
    """In skip-gram, the weight of a context word beyond the window. An adjacent word has the weight 1."""
    retrofit_weight: float = 0.7
    """Upper bound on the total retrofitting weight of a word's neighbors. The word itself has the weight 1."""
    context_weight: float = 0.7
    """Norm of the context vectors that post-processing adds, relative to that of the centered word vectors."""
    whitening_exponent: float = 0.22
    """0 disables whitening, and 0.5 whitens fully."""

    @classmethod
    def from_model(cls, model: Any) -> Self | None:
        """Return the defaults for the model's objective, or None with `refine=False`."""
        if not model.refine:
            return None
        if model.hs:
            # `score` reports probabilities, which must not depend on offsets. The context vectors are sums of many
            # tree nodes, and therefore noisier.
            return cls(context_rate=1.0, word_order=0.0, far_weight=0.0, context_weight=0.3)
        return cls()

    def to_state(self) -> dict[str, Any]:
        """Return the fields under their keys in the saved format."""
        return {key: getattr(self, name) for key, name in _REFINEMENT_KEYS.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**{_REFINEMENT_KEYS[key]: value for key, value in state.items()})


_REFINEMENT_KEYS = {
    "frequent_count": "frequent_count",
    "ample_count": "ample_count",
    "context_rate": "context_rate",
    "piece_rate": "piece_rate",
    "word_order": "word_order",
    "far_weight": "far_weight",
    "retrofit_pull": "retrofit_weight",
    "context_share": "context_weight",
    "whitening_exponent": "whitening_exponent",
}
"""The field of `RefinementConfig` for each key of the saved format."""


@dataclass(frozen=True)
class TrainingSettings:
    """A snapshot of the model attributes that training reads, taken at the start of an epoch."""

    sg: int
    hs: int
    negative: int
    ns_exponent: float
    window: int
    shrink_windows: bool
    cbow_mean: int
    sample: float
    optimizer: str
    train_rare_words: bool
    batch_words: int
    compute_loss: bool
    alpha: float
    seed: int
    workers: int

    @classmethod
    def from_model(cls, model: Any, used_trim_rule: bool = False) -> Self:
        """Read the settings from the model's attributes of the same names."""
        values = {field.name: getattr(model, field.name) for field in fields(cls)}
        # Tokens that `trim_rule` or `max_vocab_size` discarded are not recorded, so they cannot be told from rare ones.
        if used_trim_rule or model.max_vocab_size:
            values["train_rare_words"] = False
        return cls(**values)


_PAPER_SETTINGS = {
    "vector_size": 300,
    "epochs": 5,
    "window": 5,
    "negative": 5,
    "sample": 1e-5,
    "min_count": 5,
    "optimizer": "adagrad",
    "train_rare_words": False,
    "refine": False,
}
_LABEL_SEGMENTERS = {"bpe": "bpe", "morf": "morfessor", "sms": "supervised", "charn": "ngram"}
_LABELS = {
    f"{segmenter}.{word}.{position}.{composition}": {
        "segmenter": _LABEL_SEGMENTERS[segmenter],
        "word_token": word == "ww",
        "position": position if position in POSITIONS else None,
        "morph_tags": position == "st",
        "composition": composition,
        "alpha": 0.075 if segmenter == "morf" else 0.05,
    }
    for segmenter, word, position, composition in itertools.product(
        _LABEL_SEGMENTERS, ("w-", "ww"), ("p-", "pp", "mp", "st"), ATTENTION_HEADS
    )
    if position != "st" or segmenter == "sms"
}
LABELS = tuple(_LABELS)
PAPER_LABELS = tuple(label for label in LABELS if not label.startswith("charn"))


def get_label_arguments(label: str) -> dict[str, Any]:
    """Return the constructor arguments for a label such as `bpe.ww.pp.mtx`, including the paper's settings."""
    arguments = _LABELS.get(str(label).replace("w+", "ww"))
    if arguments is None:
        raise ValueError(
            f"unknown label {label!r}: a label is segmenter.word.position.composition, with segmenter bpe, morf, sms "
            "or charn; word ww or w-; position p-, pp, mp or (for sms only) st; and composition add, att or mtx"
        )
    return _PAPER_SETTINGS | arguments


# The vocabulary

FREQUENT_QUANTILE = 0.9
"""Only words above this quantile of the counts are treated as frequent, however small the vocabulary is."""
RARE_WORD_CHARACTERS_PER_WORD = 64
MIN_RARE_WORD_CHARACTERS = 2**19
"""Budget for the tokens below `min_count` that train their subwords: characters per vocabulary word, and a lower bound
on the total. Finnish prose needs about 50 per word."""

# Subwords, out-of-vocabulary (OOV) words and sentences

MIN_RARE_SUBWORD_WORDS = 3
"""Distinct OOV words that must share a subword for it to get a row."""
MIN_WORDS_TO_PRUNE = 500
"""`min_piece_words` is not applied when fewer new words than this are added."""
ATTENTION_UNITS = 50
"""Rows of the attention matrix W1."""
SUBWORD_RIDGE_PENALTY = 4.0
"""Ridge penalty for fitting subwords to vectors: a subword in this many words gets half of what they share."""
NEIGHBOR_COEFFICIENTS = ((2.9, 8, 0), (1.5, 8, 0), (5.0, 24, 0.35))
"""Log score of a spelling neighbor with a shared prefix, a shared suffix or a misspelling: the bias, and the factors
on the log overlap and on the log count."""
NEIGHBOR_REFERENCE_COUNT = 50
"""The count at which a neighbor's log count is 0."""
OOV_SUBWORD_WEIGHT = 0.85
OOV_SUBWORD_WEIGHT_WITH_ATTENTION = 0.7
"""Minimum weight of an OOV word's own subwords when it has spelling neighbors."""
SIF_SMOOTHING = 1e-3
"""The relative corpus frequency at which a word has half the full weight in `encode`."""

# Identifier detection: see training/id_detection.py for the similarity ratio

ID_MIN_COUNT = 4
ID_MIN_SHAPE_WORDS = 30
"""Minimum count of a token that is tested, and minimum number of such tokens for their shape to be tested."""
ID_MAX_RATIO = 0.1
"""The similarity ratio that separates identifiers from words. It is doubled for codes that occur among codes."""
ID_STANDARD_ERRORS = 3
"""The half-width of the ratio's confidence interval."""

# Post-processing: see training/postprocessing.py for the equations

MAX_SUBWORD_MIXING_WEIGHT = 1.35
MAX_SUBWORD_MIXING_WEIGHT_WITH_ATTENTION = 2.0
"""Maximum weight at which subwords are added to the vector of a frequent word that trained only its word token."""
RETROFIT_NEIGHBOR_COUNT = 12
"""Maximum number of spelling neighbors toward which a word is retrofitted."""
RETROFIT_SMOOTHING = 0.1
"""The sum of neighbor scores at which the neighbors get half of `RefinementConfig.retrofit_weight`."""
RETROFIT_NOISE_RULE = (5_000_000, 0.75, 3.5)
WHITENING_NOISE_RULE = (1_000_000, 0.2, 1.6)
"""With a rule (t, e, m), a corpus of n tokens has the noise factor (t / n) ** e, kept within 1 to m."""
WORD_ORDER_RETROFIT_SCALE = 0.7
WORD_ORDER_SUBWORD_SCALE = 1.5
"""Factors on retrofitting and on subword vectors in the word-order dimensions. These encode syntax, in which spelling
neighbors differ and which the subwords of an out-of-vocabulary (OOV) word predict."""
WHITENING_COUNT_EXPONENT = 0.85
"""The second moments for whitening weight each word by its count to this power."""
MIN_WHITENING_MOMENT = 0.01
"""Lower bound on an axis's second moment, relative to the mean, which limits how far whitening stretches it."""
MAX_FIRST_AXIS_FRACTION = 0.3
"""The first principal axis is shrunk to this fraction of the total second moment."""
MIN_POSTPROCESSING_WORDS = 20
MIN_WORDS_PER_DIMENSION = 5
"""Minimum vocabulary size for spreading, and words per dimension for retrofitting, context mixing and whitening."""

# Fusion with a pretrained model: see vectors/blending.py for the equations

FUSION_BALANCED_TOKENS = 25_000_000
FUSION_MAX_WEIGHT = 0.75
"""The corpus size at which a relevant model that splits no word gets the weight 0.5, and the largest default weight."""
FUSION_WHOLE_FRACTIONS = (0.6, 0.8)
FUSION_MIN_COVERAGE = 0.2
"""The fractions of whole words at which the odds of the weight are scaled by FUSION_MIN_COVERAGE and by 1."""
FUSION_OWN_HALF_COUNT = 20
FUSION_SUBWORD_COUNT = 5
"""The count at which the corpus has the reliability 0.5 for a word, and the count that its subwords add."""
FUSION_CONFLICT_AGREEMENTS = (0.45, 0.85)
"""A word's agreement between the sources, relative to its expectation, at which they conflict fully and not at all."""
FUSION_SENSE_HALF_COUNT = 30
"""The count at which a full conflict halves the pretrained model's reliability for a word."""
FUSION_FIT_HALF_COUNT = 50
"""The count at which a word has half the full weight in fitting the rotation and the regression."""
FUSION_RIDGE_PENALTY = 0.02
"""The regression's penalty, relative to the mean eigenvalue of its Gram matrix."""
FUSION_PREDICTED_SUBWORD_SCALE = 0.6
"""Factor on the pretrained half of the subword rows, which is only a prediction, unlike that of a spelling neighbor."""
FUSION_MAX_SIGNAL = 0.8
FUSION_SIGNAL_HALF_TOKENS = 250_000
"""The signal of a model of the right language on a large corpus, and the corpus size that halves its square."""
FUSION_SIGNAL_PRIOR_WORDS = 1.5
"""The weight of the prior that a model gives the expected signal, in words whose expected signal is 1."""
FUSION_RELEVANCE_RATIOS = (0.25, 0.75)
"""The ratios of the signal to its expectation at which the relevance is 0 and 1."""
FUSION_WARNING_RELEVANCE = 0.1
"""A lower relevance is logged as a warning."""
FUSION_MIN_SCRIPT_FRACTION = 0.05
"""A script counts as the corpus's if it has this fraction of the letters in the keys."""

# The training loop

MIN_EPOCHS = 5
MAX_EPOCHS = 30
LARGE_CORPUS_TOKENS = 10_000_000
"""With `epochs=None`, the epochs grow as the inverse square root of the corpus size below this, up to MAX_EPOCHS."""
MIN_TOKENS_PER_THREAD = 50_000
"""With `workers=None`, a smaller corpus is trained on fewer threads, which would mostly wait for each other's rows."""
HALO_WINDOWS = 16
"""Tokens read on each side of a chunk, in windows: enough to fill one window after subsampling."""
ATTENTION_REFRESH_PERIOD = 32
REFINED_ATTENTION_REFRESH_PERIOD = 128
"""Occurrences of a word between recomputations of its cached attention weights, which change slowly.
With `refine=False` the period is shorter, to stay close to the paper."""
MAX_HOT_ROWS = 1024
"""Maximum number of rows of a matrix of which each thread trains a private copy."""
MAX_SUBWORD_ALPHA = 0.15
MAX_SUBWORD_RATE_DIVISOR = 4
"""`RefinementConfig.piece_rate` is reduced, by at most this divisor, until its product with `alpha` is at most
MAX_SUBWORD_ALPHA. Many words share a subword, so a higher learning rate leaves it noisy."""
DOMINANT_WORD_FRACTION = 0.08
"""Minibatches shrink to a quarter if one word is this fraction of the tokens or negatives, as its updates add up."""
AMPLE_COUNT_FRACTION = 1e-5
"""Lower bound on `RefinementConfig.ample_count`, as a fraction of the subsampled corpus."""
MIN_CENTER_PROBABILITY = 0.25
"""The most frequent words are centers at least this often, because they teach the context vectors syntax."""
MIN_WINDOW_FOR_FAR_CONTEXTS = 5
"""A narrower window is meant to capture syntax, and gets no far contexts."""
WORD_ORDER_MIN_VECTOR_SIZES = (24, 48)
"""Minimum `vector_size` for one and for two blocks of word-order dimensions."""
REPLICA_FREQUENT_WORD_BOOST = 1.8
REPLICA_CONTEXT_BOOST = 1.35
"""Learning-rate factors on a cluster with `refine` and SGD. Hot rows move by the mean of the replicas' deltas, and
would otherwise lag behind rare rows."""

# Updates of a trained model

SMALL_UPDATE_FRACTION = 0.5
"""Training runs are small updates until their total size reaches this fraction of the text trained before them."""
MAX_FROZEN_FRACTION = 0.05
"""If a larger fraction of a corpus's words is frozen, the other words are trained into their space."""
MIN_DIRTY_FRACTION_TO_REWRITE = 0.05
"""A small update that trains this fraction of the vocabulary also rewrites the subwords that OOV words use. That takes
time in proportion to the whole vocabulary."""
INPUT_GAIN_FACTOR, OUTPUT_GAIN_FACTOR = 2.5, 1.0
"""A row takes this many times its words' fraction of new occurrences of an update's change: see training/updates.py."""
PRIOR_RARE_COUNT = 8
"""For the gains, the assumed number of earlier tokens below `min_count` that trained a subword."""
MAX_PRIOR_TOKENS = 2e7
MIN_DISCOUNTED_COUNT = 20
"""For the gains, earlier counts are scaled down to this total, though not below this count. Otherwise vectors from
billions of tokens could not be fine-tuned."""
MAX_PENDING_WORDS = 2**20
"""Maximum number of words below `min_count` whose counts carry over to the next update."""
TRAINING_VECTOR_LENGTH = 5.0
"""Pretrained vectors without context vectors are trained at this median length."""
MAX_SCALE_MISMATCH = 2.0
"""Pretrained vectors with context vectors are rescaled for training if they are off by more than this factor."""
