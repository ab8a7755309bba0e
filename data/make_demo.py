"""Rebuild the demo model: python data/make_demo.py (see demo.md)."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import demo_grammar
import demo_teacher
import demo_texts
import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

import cnnviz as viz
from cnnviz.files import DATA
from cnnviz.text.vectors import minilm
from cnnviz.text.vocabulary import RESERVED, UNKNOWN

VOCABULARY_SIZE = 26_000  # as many 16-bit vectors as fit in 4 MB
ARCH = viz.Architecture(dim=64, regions=(3, 5, 7), filters=100, dropout=0.4)
EPOCHS, BATCH_SIZE, LEARNING_RATE = 3, 128, 2e-3
WORD_DROPOUT, MAX_PROTECTED_ID = 0.1, 400  # every negation has an id below that
LABEL_PROBABILITY = 0.98  # the soft target that a hard label becomes
TEMPERATURE = 2.5  # the divisor of the teacher's log-odds
GRADE_PROBABILITIES = (0.01, 0.08, 0.5, 0.92, 0.99)  # of positive, for SST's five grades

SoftLabels = dict[str, float]  # each text's probability of being positive


def build_training_set(cache_path: Path) -> SoftLabels:
    """Return every training text with its soft label. A later source overrides an earlier one."""
    teacher = partial(demo_teacher.compute_log_odds, cache_path=cache_path)
    everyday = demo_grammar.generate_sentences(150_000, teacher)
    plain = [text for text, _ in everyday[:: len(demo_grammar.KINDS)]]
    texts = [
        *demo_texts.load_unlabeled_texts(),
        *demo_texts.sample_excerpts(30_000),
        *demo_texts.recombine_phrases(30_000),
        *demo_texts.substitute_words(demo_texts.load_film_texts(), 50_000),
        *demo_texts.substitute_words(demo_texts.load_product_texts(), 15_000),
        *demo_texts.substitute_words(plain, 20_000),
        *demo_texts.build_single_word_texts(),
    ]
    sources = {
        "Teacher": dict(zip(texts, (teacher(texts) / TEMPERATURE).sigmoid().tolist(), strict=True)),
        "SST": {
            text: GRADE_PROBABILITIES[grade]
            for text, grade in demo_texts.load_graded_phrases().items()
        },
        "CR": dict.fromkeys(demo_texts.load_sentences("cr", "positive"), LABEL_PROBABILITY)
        | dict.fromkeys(demo_texts.load_sentences("cr", "negative"), 1 - LABEL_PROBABILITY),
        "Grammar": {
            text: LABEL_PROBABILITY if positive else 1 - LABEL_PROBABILITY
            for text, positive in everyday
        },
    }
    evaluation_texts = {demo_texts.normalize_text(row["text"]) for row in read_everyday_examples()}
    examples: SoftLabels = {}
    for name, source in sources.items():
        unseen = [
            text for text in source if demo_texts.normalize_text(text) not in evaluation_texts
        ]
        accepted = {text: source[text] for text in unseen if not demo_texts.is_held_out(text)}
        print(f"{name}: {len(accepted):,} examples")
        examples |= accepted
    return examples


def build_vocabulary(examples: SoftLabels) -> viz.Vocabulary:
    """Return the most frequent words of `examples` and of minilm that have a minilm vector."""
    counts = Counter(word for text in examples for word in viz.tokenize(text))
    english = [word for word in minilm.list_frequent_tokens() if viz.tokenize(word) == [word]]
    for rank, word in enumerate(english):
        counts[word] += 10 * (1 - rank / len(english))
    with_vector, _ = minilm.embed_words([word for word, _ in counts.most_common()])
    return viz.Vocabulary(with_vector[:VOCABULARY_SIZE])


def compute_word_features(vocabulary: viz.Vocabulary) -> Tensor:
    """Concatenate each word's minilm vector and two of its teacher states, reduced by PCA."""
    states = demo_teacher.compute_word_states(vocabulary.words)[:, [1, 5]].numpy()  # two layers
    reduced_states = [
        PCA(64, svd_solver="covariance_eigh").fit_transform(states[:, i]) for i in range(2)
    ]
    parts = [minilm.embed_words(vocabulary.words)[1], *reduced_states]
    features = np.hstack([(part - part.mean(0)) / part.std() for part in parts])
    return functional.pad(torch.from_numpy(features), (0, 0, len(RESERVED), 0))  # (V, 512)


class Student(nn.Module):
    """A sentence CNN in training, whose word vectors are a projection of the words' features.

    Each word also learns a residual vector. Because the projection is shared, a word that
    is in no training example is still updated with similar words.
    """

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.features = features  # (V, 512)
        self.projection = nn.Linear(features.shape[1], ARCH.dim, bias=False)
        self.cnn = viz.SentenceCNN(ARCH.but(vocabulary=len(features)))
        nn.init.zeros_(self.cnn.embedding.weight)

    def embed_words(self, ids: Tensor) -> Tensor:  # (T,)
        vectors = 0.3 * self.projection(self.features[ids]) + self.cnn.embedding(ids)
        return vectors * (ids > UNKNOWN).unsqueeze(1)  # (T, D)

    def forward(self, ids: Tensor) -> Tensor:  # (N, L), with no padding or boundary tokens
        """Compute the logits by matrix products. On a CPU, Conv2d trains several times slower."""
        unique_ids, inverse_indices = ids.unique(return_inverse=True)
        unique_vectors = self.embed_words(unique_ids)
        words = functional.embedding(inverse_indices, unique_vectors).bfloat16()  # (N, L, D)
        maxima = []
        for k, weight, bias in zip(ARCH.regions, self.cnn.filters, self.cnn.biases, strict=True):
            padded = functional.pad(words, (0, 0, k - 1, k - 1)).flatten(1)
            windows = padded.unfold(1, k * ARCH.dim, ARCH.dim)  # (N, W_k, k × D)
            max_values = (windows @ weight.flatten(1).bfloat16().T).max(1).values.float()  # (N, F)
            # The boundary is sized for the widest filter, so the others see an all-zero window.
            maxima.append((max_values.relu() if k < max(ARCH.regions) else max_values) + bias)
        return self.cnn.classify(torch.cat(maxima, dim=1).relu())  # (N, C)

    @torch.no_grad()
    def to_sentence_cnn(self) -> viz.SentenceCNN:
        """Return the SentenceCNN, with every word's vector written into its embedding matrix."""
        self.cnn.embedding.weight.copy_(self.embed_words(torch.arange(len(self.features))))
        return self.cnn


def iterate_batches(
    examples: SoftLabels, vocabulary: viz.Vocabulary
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield ids (N, L) and soft labels (N,), in batches of texts of equal length."""
    sentences, targets = vocabulary.encode(list(examples)), torch.tensor(list(examples.values()))
    lengths = torch.from_numpy(sentences.lengths)
    length_buckets = [torch.where(lengths == length)[0] for length in lengths.unique() if length]
    for _ in tqdm(range(EPOCHS), desc="Epochs", disable=None):
        batch_indices = [
            indices
            for bucket in length_buckets
            for indices in bucket[torch.randperm(len(bucket))].split(BATCH_SIZE)
        ]
        for index in torch.randperm(len(batch_indices)):
            ids = torch.from_numpy(sentences.take(batch_indices[index].numpy()).padded())
            is_dropped = (torch.rand(ids.shape) < WORD_DROPOUT) & (ids > MAX_PROTECTED_ID)
            yield ids.masked_fill(is_dropped, UNKNOWN), targets[batch_indices[index]]


def distill_classifier(
    examples: SoftLabels, vocabulary: viz.Vocabulary, features: Tensor
) -> viz.Classifier:
    """Train a Student on soft labels, which `viz.train` does not accept."""
    torch.manual_seed(0)
    student = Student(features)
    embedding_weight = student.cnn.embedding.weight  # more decay, against overfitting
    other_weights = [weight for weight in student.parameters() if weight is not embedding_weight]
    groups = [
        {"params": [embedding_weight], "weight_decay": 0.4},
        {"params": other_weights, "weight_decay": 0.05},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    remaining_count = total_count = EPOCHS * len(examples)
    for ids, targets in iterate_batches(examples, vocabulary):
        for group in optimizer.param_groups:
            group["lr"] = LEARNING_RATE * remaining_count / total_count
        remaining_count -= len(ids)
        negative, positive = student(ids).T
        loss = functional.binary_cross_entropy_with_logits(
            positive - negative, targets, reduction="sum"
        )
        optimizer.zero_grad()
        (loss / BATCH_SIZE).backward()
        optimizer.step()
    return viz.Classifier(student.to_sentence_cnn(), vocabulary, ["negative", "positive"])


def read_everyday_examples() -> list[dict[str, str]]:
    with (DATA / "demo_everyday.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def print_accuracies(clf: viz.Classifier, part: str) -> None:
    evaluation_sets = defaultdict(list)
    for row in read_everyday_examples():
        evaluation_sets[row["part"], row["kind"]].append((row["text"], row["label"]))
    sst = viz.load_corpus("sst2")
    for text, label, example_part in zip(sst.texts, sst.labels, sst.parts, strict=True):
        evaluation_sets[example_part, "SST-2"].append((text, label))
    for kind in ("plain", "negated", "but", "SST-2"):
        texts, labels = zip(*evaluation_sets[part, kind], strict=True)
        is_correct = np.equal(clf.predict(texts), labels)
        print(
            f"{kind}, {part}: {is_correct.mean():.1%} ({is_correct.sum():,} of {len(is_correct):,})"
        )


@click.command()
@click.option("--output", type=Path, default=DATA / "demo.safetensors", help="The file to write.")
@click.option(
    "--notes", "cache_path", type=Path, required=True, help="A JSON cache of teacher scores."
)
@click.option("--test", is_flag=True, help="Score the test sets too. Do so once, at the very end.")
def main(output: Path, cache_path: Path, test: bool) -> None:
    """Train the demo, and score the saved file on the dev sets."""
    torch.set_num_threads(1)  # rounding depends on the thread count
    examples = build_training_set(cache_path)
    vocabulary = build_vocabulary(examples)
    clf = distill_classifier(examples, vocabulary, compute_word_features(vocabulary))
    clf.save(output, half=True)
    print(f"{output}: {output.stat().st_size:,} bytes, from {len(examples):,} examples")
    for part in ("dev", "test") if test else ("dev",):
        print_accuracies(viz.load_classifier(output), part)


if __name__ == "__main__":
    main()
