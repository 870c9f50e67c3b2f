"""recipes/xc_bert.json in Python: from raw text to a saved model, predictions and metrics.

Usage: python -m steps.xc_pipeline STAGES SETTINGS DATA OUT, where the first two are JSON. Rows are
packed, the step is Renee's and computes no loss, and there are no checkpoints.
"""

import json
import math
import sys
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import torch
from tokenizers import BertWordPieceTokenizer, Tokenizer
from torch import Tensor

from steps.models.layers import Batch, Options
from steps.models.weights import Weights
from steps.models.xc import Xc
from steps.peer import Trainer
from steps.settings import Settings
from steps.xc_rows import Rows, positives_of, read_split, xc_batch

CUTOFFS = [1, 3, 5, 10, 100]
DEVIATION = 0.02


def draw_weights(encoder: Options, words: int, places: int, labels: int) -> dict[str, Tensor]:
    width = encoder["width"]
    tables = {"word": words, "position": places, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings": (rows, width) for name, rows in tables.items()}
    norms = ["embeddings.LayerNorm"]

    for layer in (f"encoder.layer.{number}" for number in range(encoder["layers"])):
        for name in ["self.query", "self.key", "self.value", "output.dense"]:
            shapes[f"{layer}.attention.{name}"] = width, width
        shapes[f"{layer}.intermediate.dense"] = 4 * width, width
        shapes[f"{layer}.output.dense"] = width, 4 * width
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]

    weights = {f"{name}.weight": DEVIATION * torch.randn(shape) for name, shape in shapes.items()}
    weights |= {f"{name}.bias": torch.zeros(shape[0]) for name, shape in shapes.items()}
    weights |= {f"{name}.weight": torch.ones(width) for name in norms}
    weights |= {f"{name}.bias": torch.zeros(width) for name in norms}

    weights = {f"encoder/model.{name}": tensor for name, tensor in weights.items()}
    return weights | {"classifier.weight": DEVIATION * torch.randn(labels, width)}


class Split:
    def __init__(self, tokens: Rows, labels: Rows, width: int, device: str) -> None:
        self.tokens, self.labels, self.width, self.device = tokens, labels, width, device

    def batches(self, order: Tensor, size: int) -> Iterator[Batch]:
        for rows in (each.tolist() for each in order.split(size)):
            tokens, labels = [self.tokens[i] for i in rows], [self.labels[i] for i in rows]
            batch = xc_batch(tokens, labels, self.width, packs=True)
            yield {name: x.to(self.device, non_blocking=True) for name, x in batch.items()}


def train(model: Xc, split: Split, options: Options, settings: Settings) -> None:
    rows, size = len(split.tokens), options["batch_size"]
    steps = options.get("steps") or options["epochs"] * math.ceil(rows / size)
    warmup = options["schedule"]["warmup_steps"]

    def rate(done: int) -> float:
        progress = (done - warmup) / max(steps - warmup, 1)
        return done / warmup if done < warmup else (1 + math.cos(math.pi * progress)) / 2

    trainer = Trainer(model, options, settings)
    schedules = [torch.optim.lr_scheduler.LambdaLR(each, rate) for each in trainer.optimizers]
    batches = (batch for _ in count() for batch in split.batches(torch.randperm(rows), size))

    for batch in islice(batches, steps):
        trainer.step(batch, is_checked=False)
        for schedule in schedules:
            schedule.step()


def measure(hits: Tensor, gains: Tensor, best_gains: Tensor, counts: Tensor) -> dict[str, float]:
    """All but the counts of true labels are [rows, places], with the best place first."""
    metrics = {}

    for k in CUTOFFS:
        places = torch.arange(1, min(k, hits.shape[1]) + 1)
        found, gained, best = hits[:, :k], gains[:, :k], best_gains[:, :k]
        discounts = 1 / (places + 1).log2()
        ideal = ((best > 0).float() @ discounts).clamp(min=1)

        metrics[f"P@{k}"] = found.sum(1).mean() / k
        metrics[f"nDCG@{k}"] = (found @ discounts / ideal).mean()
        metrics[f"PSP@{k}"] = gained.sum() / best.sum()
        metrics[f"PSnDCG@{k}"] = (gained @ discounts / ideal).sum() / (
            best @ discounts / ideal
        ).sum()
        metrics[f"R@{k}"] = (found.sum(1) / counts.clamp(min=1)).mean()
        metrics[f"MRR@{k}"] = (found / places).amax(1).mean()
    return {name: 100 * float(value) for name, value in metrics.items()}


def evaluate(model: Xc, split: Split, trained: Split, options: Options, out: Path) -> None:
    rows, labels = len(split.tokens), len(model.classifier)
    with torch.no_grad():
        batches = split.batches(torch.arange(rows), options["batch_size"])
        logits = (torch.cat([model.embed(batch) for batch in batches]) @ model.classifier.T).cpu()

    truth = torch.zeros(rows, labels)
    truth[tuple(positives_of(split.labels))] = 1
    a, b = options["propensity"]["a"], options["propensity"]["b"]
    frequencies = positives_of(trained.labels)[1].bincount(minlength=labels)
    worth = truth * (1 + (math.log(len(trained.labels)) - 1) * ((b + 1) / (frequencies + b)) ** a)

    scores, best = logits.topk(options["top"])
    best_gains = worth.topk(options["top"]).values
    metrics = measure(truth.gather(1, best), worth.gather(1, best), best_gains, truth.sum(1))
    (out / "metrics.json").write_text(json.dumps(metrics))

    form = " ".join(["%d:%.6g"] * options["top"]) + "\n"
    lines = (form % tuple(row) for row in torch.stack([best, scores], -1).flatten(1).tolist())
    (out / "predictions.txt").write_text(f"{rows} {labels}\n{''.join(lines)}")


def main() -> None:
    stages, settings = json.loads(sys.argv[1]), Settings(**json.loads(sys.argv[2]))
    data, out = Path(sys.argv[3]), Path(sys.argv[4])
    options, width = stages["train"], stages["tokenize"]["max_length"]
    settings.apply()
    torch.manual_seed(options["seed"])

    raw = [read_split(data, split) for split in ("trn", stages["evaluate"]["split"])]
    texts, _, label_count = raw[0]
    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(texts, stages["vocab"]["size"], show_progress=False)

    # Only a tokenizer that starts from a vocabulary adds the start and end tokens.
    tokenizer = BertWordPieceTokenizer(tokenizer.get_vocab())
    tokenizer.enable_truncation(width)
    tokenizer.save(str(out / "tokenizer.json"))
    encoder = Tokenizer.from_str(tokenizer.to_str())
    training, test = (
        Split(
            [each.ids for each in encoder.encode_batch_fast(texts)], labels, width, settings.device
        )
        for texts, labels, _ in raw
    )

    sizes = tokenizer.get_vocab_size(), width, label_count
    drawn = draw_weights(options["model"]["encoder"], *sizes)
    model = Xc(
        Weights({name: x.to(settings.device) for name, x in drawn.items()}), options["model"]
    )

    train(model, training, options, settings)
    torch.save(model.state_dict() | {"classifier": model.classifier}, out / "model.pt")
    evaluate(model, test, training, stages["evaluate"], out)


if __name__ == "__main__":
    main()
