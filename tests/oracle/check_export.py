"""Check a finished xc run against PyTorch, using only its exported model and the raw data.

The model has to load with from_pretrained and give the scores of evaluate/predictions.txt, and
every figure of evaluate/metrics.json is computed again from its definition.
"""

import argparse
import gzip
import json
import math
import sys
from collections import Counter
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer

CUTOFFS = (1, 3, 5, 10, 100)
PROPENSITY_A = 0.55
PROPENSITY_B = 1.5
BATCH_SIZE = 256


def read_lines(path):
    """The lines of a plain or gzipped file, split at LF only. None if there is no such file."""
    packed = path.with_name(path.name + ".gz")
    if not path.exists() and not packed.exists():
        return None
    content = path.read_bytes() if path.exists() else gzip.decompress(packed.read_bytes())
    return [line.strip() for line in content.decode("utf-8-sig").removesuffix("\n").split("\n")]


def read_matrix(path):
    """The shape in the header, and each row's (label, value) items in the order given."""
    header, *lines = read_lines(path)
    items = [[item.split(":") for item in line.partition("#")[0].split()] for line in lines]
    rows = [[(int(label), float(value)) for label, value in row] for row in items]
    return tuple(map(int, header.split())), rows


def read_positives(path):
    return [{label for label, value in row if value != 0} for row in read_matrix(path)[1]]


def read_filter(path, row_count):
    struck = [set() for _ in range(row_count)]
    for line in filter(None, read_lines(path) or []):
        row, label = map(int, line.split())
        struck[row].add(label)
    return struck


def compute_logits(folder, texts, max_length):
    """Yields a row of logits for each text."""
    tokenizer = AutoTokenizer.from_pretrained(folder / "encoder")
    encoder, report = AutoModel.from_pretrained(folder / "encoder", output_loading_info=True)
    head = load_file(folder / "classifier.safetensors")

    missing = [name for name in report["missing_keys"] if not name.startswith("pooler.")]
    if missing or report["unexpected_keys"] or report["mismatched_keys"]:
        sys.exit(f"the encoder does not load as it is: {report}")

    for first in range(0, len(texts), BATCH_SIZE):
        batch = tokenizer(
            texts[first : first + BATCH_SIZE],
            truncation=True,
            max_length=max_length,
            padding=True,
            return_tensors="pt",
        )
        mask = batch["attention_mask"][..., None]
        pooled = (encoder(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
        if "bottleneck" in head:
            pooled = pooled @ head["bottleneck"].T
        yield from pooled @ head["weight"].T


def summed_loss(logits, positives):
    logits = logits.double()
    return (torch.nn.functional.softplus(logits).sum() - logits[list(positives)].sum()).item()


def prediction_error(logits, predicted, struck):
    """How far the scores are from their labels' logits, and from the best that the row has.

    Comparing scores, not labels, lets near ties fall either way.
    """
    labels = [label for label, _ in predicted]
    scores = torch.tensor([score for _, score in predicted])
    wanted = min(max(CUTOFFS), len(logits) - len(struck))
    if len(labels) < wanted or len(set(labels) - struck) < len(labels):
        return math.inf

    allowed = logits.clone()
    allowed[list(struck)] = -math.inf
    expected = torch.stack([logits[labels], allowed.topk(len(labels)).values])
    return (expected - scores).abs().nan_to_num(math.inf).max().item()


def inverse_propensities(training, label_count):
    counts = Counter(label for row in training for label in row)
    scale = (math.log(len(training)) - 1) * (PROPENSITY_B + 1) ** PROPENSITY_A
    return [1 + scale * (counts[n] + PROPENSITY_B) ** -PROPENSITY_A for n in range(label_count)]


def discounted(gains):
    return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains))


def row_fractions(ranking, positives, weights, k):
    """What a row adds above and below the line of each metric."""
    hits = [label in positives for label in ranking[:k]]
    gains = [weights[label] * (label in positives) for label in ranking[:k]]
    best_gains = sorted((weights[label] for label in positives), reverse=True)[:k]
    ideal = discounted([1] * len(best_gains)) or 1
    return {
        "P": (sum(hits) / k, 1),
        "nDCG": (discounted(hits) / ideal, 1),
        "PSP": (sum(gains), sum(best_gains)),
        "PSnDCG": (discounted(gains) / ideal, discounted(best_gains) / ideal),
        "R": (sum(hits) / max(len(positives), 1), 1),
        "MRR": (1 / (hits.index(True) + 1) if any(hits) else 0, 1),
    }


def compute_metrics(rankings, truth, weights):
    above = Counter()
    below = Counter()
    for k in CUTOFFS:
        for ranking, positives in zip(rankings, truth, strict=True):
            for name, fraction in row_fractions(ranking, positives, weights, k).items():
                above[f"{name}@{k}"] += fraction[0]
                below[f"{name}@{k}"] += fraction[1]
    return {name: 100 * above[name] / below[name] if below[name] else 0 for name in above}


def expect(name, agrees, detail):
    print(f"{'ok' if agrees else 'WRONG':6}{name:12}{detail}")
    return agrees


def check_run(run, data, split):
    stages = json.loads((run / "recipe.json").read_text())["stages"]
    reported = json.loads((run / "evaluate" / "metrics.json").read_text())
    shape, predictions = read_matrix(run / "evaluate" / "predictions.txt")

    texts = read_lines(data / f"{split}_X.txt")
    row_count, label_count = read_matrix(data / f"{split}_X_Y.txt")[0]
    truth = read_positives(data / f"{split}_X_Y.txt")
    struck = read_filter(data / f"{split}_filter_labels.txt", row_count)
    weights = inverse_propensities(read_positives(data / "trn_X_Y.txt"), label_count)

    loss = error = largest = 0
    logits = compute_logits(run / "train" / "model", texts, stages["tokenize"]["max_length"])
    for row, positives, predicted, excluded in zip(logits, truth, predictions, struck, strict=True):
        loss += summed_loss(row, positives)
        error = max(error, prediction_error(row, predicted, excluded))
        largest = max(largest, row.abs().max().item())

    rankings = [[label for label, _ in row] for row in predictions]
    figures = {"samples": row_count, "loss": loss / (row_count * label_count)}
    figures |= compute_metrics(rankings, truth, weights)

    results = [
        expect("shape", shape == (row_count, label_count), shape),
        expect("scores", error <= 1e-4 * largest + 1e-6, f"off by {error:.2g} in {largest:.3g}"),
    ]
    for name, value in figures.items():
        found = reported.get(name, math.nan)
        agrees = abs(found - value) <= (1e-4 * value if name == "loss" else 1e-3)
        results.append(expect(name, agrees, f"{found:<12.6g} against {value:.6g}"))
    return all(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("data", type=Path, help="the folder of raw text and labels")
    parser.add_argument("--split", default="tst", help="the split that was evaluated")
    options = parser.parse_args()

    with torch.no_grad():
        sys.exit(0 if check_run(options.run, options.data, options.split) else 1)


if __name__ == "__main__":
    main()
