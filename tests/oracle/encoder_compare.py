"""Hold ptflow's pretrained encoders to transformers', on real models and real text.

With a rate of 0 an encoder stays as it came. Its pooled outputs are then solved for from the
logits of more labels than it is wide, so the error that is shown includes that of solving. After
some real steps, check_export.py loads the exported model and recomputes its scores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from check_export import check_run, expect, read_lines, read_matrix
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer, logging

ROOT = Path(__file__).resolve().parents[2]
MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
]
AWKWARD_TEXTS = ["", "Café naïve 漢字 🙂", "a <pad> [PAD] <mask> [SEP] b", "word " * 80]
LABELS = 1024  # the most that evaluate lists
MAX_LENGTH = 48
TOLERANCE = 1e-4


def write_data(folder):
    texts = read_lines(ROOT / "recipes/data/debdeps/tst_X.txt")[::400] + AWKWARD_TEXTS
    rows = [f"{len(texts)} {LABELS}", *(f"{row}:1" for row in range(len(texts)))]

    folder.mkdir()
    for split in ("trn", "tst"):
        (folder / f"{split}_X.txt").write_text("".join(text.strip() + "\n" for text in texts))
        (folder / f"{split}_X_Y.txt").write_text("".join(row + "\n" for row in rows))
    return [text.strip() for text in texts]


def make_stages(model, rate):
    is_folder = Path(model).is_dir()
    encoder = str(Path(model).resolve()) if is_folder else "@encoder"
    train = {
        "type": "train",
        "inputs": {"tokens": "@tokenize", "labels": "@labels"},
        "model": {"type": "xc", "encoder": {"pretrained": encoder}},
        "batch_size": 4,
        "steps": 3 if rate > 0 else 1,
        "optimizer": {
            "encoder": {"type": "adamw" if rate > 0 else "sgd", "lr": rate},
            "classifier": {"type": "sgd", "lr": rate},
        },
        "precision": "fp32",
    }
    text = {"data": "data", "tokenizer": encoder, "max_length": MAX_LENGTH}
    fetching = {} if is_folder else {"encoder": {"type": "pretrained", "name": model}}
    return fetching | {
        "tokenize": {"type": "tokenize", **text},
        "labels": {"type": "shard_labels", "data": "data"},
        "train": train,
        "evaluate": {"type": "evaluate", "model": "@train", "top": LABELS, "precision": "fp32"},
    }


def submit(ptflow, run, stages):
    recipe = run.with_suffix(".json")
    recipe.write_text(json.dumps({"version": 1, "name": "compare", "stages": stages}))
    done = subprocess.run([ptflow, "submit", recipe, "--run", run], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)


def solve_pooled(run):
    rows = read_matrix(run / "evaluate" / "predictions.txt")[1]
    logits = torch.tensor([[score for _, score in sorted(row)] for row in rows], dtype=torch.double)
    weight = load_file(run / "train/model/classifier.safetensors")["weight"].double()
    if weight.shape[1] >= LABELS:
        sys.exit(f"{LABELS} logits are too few to solve for a width of {weight.shape[1]}")
    return torch.linalg.lstsq(weight, logits.T).solution.T


def pool(model, texts):
    tokenizer = AutoTokenizer.from_pretrained(model)
    encoder = AutoModel.from_pretrained(model, dtype=torch.float32)
    rows = tokenizer(texts, truncation=True, max_length=MAX_LENGTH)["input_ids"]
    return torch.stack([encoder(torch.tensor([row])).last_hidden_state[0].mean(0) for row in rows])


def count_unchanged(first, second):
    """Of the encoder's matrices. One that never moved would prove nothing of the export."""
    path = "train/model/encoder/model.safetensors"
    before, after = load_file(first / path), load_file(second / path)
    return sum(value.ndim == 2 and value.equal(after[name]) for name, value in before.items())


def compare(ptflow, model, folder):
    texts = write_data(folder / "data")
    submit(ptflow, folder / "frozen", make_stages(model, 0))
    submit(ptflow, folder / "trained", make_stages(model, 1e-4))

    expected = pool(model, texts)
    error = (solve_pooled(folder / "frozen") - expected).abs().max().item()
    largest = expected.abs().max().item()
    unchanged = count_unchanged(folder / "frozen", folder / "trained")

    print(f"{model}, on {len(texts)} rows")
    results = [
        expect("pooled", error <= TOLERANCE, f"off by {error:.2g} in {largest:.3g}"),
        expect("trained", unchanged == 0, f"{unchanged} matrices are unchanged"),
        check_run(folder / "trained", folder / "data", "tst"),
    ]
    return all(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptflow", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS, help="folders, or names on the hub")
    options = parser.parse_args()
    agreed = []

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            agreed.append(compare(options.ptflow, model, Path(folder)))
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
