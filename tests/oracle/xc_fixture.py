"""Write tests/fixtures/xc/: a small xc model's loss, gradients and weights, as PyTorch has them.

Everything is stock: transformers' BERT on padded rows, autograd, a dense loss and torch.optim.
The arithmetic is float64, so that the fixture's own rounding is no part of a test's error.

A key bias shifts all of a query's scores alike, so its gradient is zero and it never moves. In
float32 that zero is noise near AdamW's epsilon, which makes real steps of it: PyTorch's own
float32 run misses these two tensors of final.safetensors. Only an exact zero meets them.
"""

import json
import math
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from transformers import BertConfig, BertModel

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "xc"

# No size is a multiple of a vector or a tile, so that every remainder loop runs.
CASE = {
    "model": {
        "type": "xc",
        "encoder": {"layers": 2, "width": 24, "heads": 3, "inner_width": 40, "dropout": 0},
        "bottleneck": 20,
        "dropout": 0,
    },
    "optimizer": {
        "encoder": {"type": "adamw", "lr": 0.01, "weight_decay": 0.5},
        "classifier": {"type": "sgd", "lr": 0.01, "momentum": 0.9, "weight_decay": 0.2},
    },
    "schedule": {"type": "cosine", "warmup_steps": 2},
    "steps": 5,
    "clip_norm": 700,
    "vocabulary_size": 53,
    "max_length": 11,
    "label_count": 203,
}
ROW_LENGTHS = [11, 2, 7, 3, 9, 5, 10]
LABELS = [[0, 17, 202], [64], [], [1, 63, 64, 65, 128], [17, 101, 135], [202], [67, 68, 190, 191]]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        encoder = CASE["model"]["encoder"]
        bottleneck = CASE["model"]["bottleneck"]
        config = BertConfig(
            vocab_size=CASE["vocabulary_size"],
            max_position_embeddings=CASE["max_length"],
            num_hidden_layers=encoder["layers"],
            hidden_size=encoder["width"],
            num_attention_heads=encoder["heads"],
            intermediate_size=encoder["inner_width"],
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
            type_vocab_size=2,
            layer_norm_eps=1e-12,
            attn_implementation="eager",
        )
        self.encoder = BertModel(config, add_pooling_layer=False)
        self.bottleneck = nn.Linear(encoder["width"], bottleneck, bias=False)
        self.classifier = nn.Linear(bottleneck, CASE["label_count"], bias=False)

    def forward(self, ids, mask):
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        pooled = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return self.classifier(self.bottleneck(pooled))

    def tensors(self):
        """The parameters, each named <file>:<tensor> after its place in an exported model."""
        named = {f"encoder/model:{name}": value for name, value in self.encoder.named_parameters()}
        named["classifier:bottleneck"] = self.bottleneck.weight
        named["classifier:weight"] = self.classifier.weight
        return named


def draw_weights(model, generator):
    """Far wider than training's start, where zero biases and flat attention would hide a fault."""
    for name, value in model.tensors().items():
        mean = 1.0 if name.endswith("LayerNorm.weight") else 0.0
        value.data = mean + 0.25 * torch.randn(value.shape, generator=generator)


def draw_tokens(generator):
    """Never id 0: BertModel takes it for padding, and gives its embedding no gradient."""
    size = CASE["vocabulary_size"]
    return [torch.randint(1, size, (n,), generator=generator).tolist() for n in ROW_LENGTHS]


def make_batch(tokens):
    ids = torch.tensor([row + [0] * (CASE["max_length"] - len(row)) for row in tokens])
    targets = torch.zeros(len(tokens), CASE["label_count"])
    for row, labels in enumerate(LABELS):
        targets[row, labels] = 1
    return ids, (ids != 0).long(), targets


def make_optimizers(model):
    adamw = CASE["optimizer"]["encoder"]
    sgd = CASE["optimizer"]["classifier"]
    parameters = [*model.encoder.parameters(), model.bottleneck.weight]
    groups = [
        {"params": [p for p in parameters if p.ndim == 2], "weight_decay": adamw["weight_decay"]},
        {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},
    ]
    return [
        torch.optim.AdamW(groups, lr=adamw["lr"], eps=1e-6),
        torch.optim.SGD(
            model.classifier.parameters(),
            lr=sgd["lr"],
            momentum=sgd["momentum"],
            weight_decay=sgd["weight_decay"],
        ),
    ]


def rate_factor(step):
    warmup = CASE["schedule"]["warmup_steps"]
    if step < warmup:
        return step / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (CASE["steps"] - warmup))) / 2


def snapshot(tensors):
    return {name: value.detach().float().clone() for name, value in tensors.items()}


def clip(model, limit):
    """Returns the norm before. The classifier is left out, as its update is fused in ptflow."""
    parameters = [*model.encoder.parameters(), model.bottleneck.weight]
    return nn.utils.clip_grad_norm_(parameters, limit).item()


def train(precision, clip_norm=math.inf):
    """Returns the case, the tensors of each file, and each step's gradient norm."""
    generator = torch.Generator().manual_seed(2)
    model = Model()
    draw_weights(model, generator)
    model.to(precision)

    tokens = draw_tokens(generator)
    ids, mask, targets = make_batch(tokens)
    optimizers = make_optimizers(model)
    schedules = [torch.optim.lr_scheduler.LambdaLR(each, rate_factor) for each in optimizers]
    files = {"initial": snapshot(model.tensors())}
    losses = []
    norms = []

    for step in range(CASE["steps"]):
        model.zero_grad()
        loss = nn.BCEWithLogitsLoss(reduction="sum")(model(ids, mask), targets.to(precision))
        loss.backward()

        losses.append(loss.item() / targets.numel())
        if step == 0:
            files["gradients"] = snapshot({name: p.grad for name, p in model.tensors().items()})
        norms.append(clip(model, clip_norm))
        for each in optimizers + schedules:
            each.step()

    files["final"] = snapshot(model.tensors())
    return CASE | {"tokens": tokens, "labels": LABELS, "losses": losses}, files, norms


def main():
    case, files, _ = train(torch.float64)
    _, clipped, norms = train(torch.float64, CASE["clip_norm"])

    # AdamW hides a factor that all steps share, so some must be clipped and some not.
    assert min(norms) < CASE["clip_norm"] < max(norms), norms
    case["norms_with_clipping"] = norms
    files["clipped"] = clipped["final"]
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in case.items()]

    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "case.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name, tensors in files.items():
        save_file(tensors, FOLDER / f"{name}.safetensors")


if __name__ == "__main__":
    main()
