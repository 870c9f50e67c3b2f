"""Holds docs/recipe.schema.json to the jsonschema package, and to ptflow's own verdicts.

Usage: check_schema.py PTFLOW

Every shipped recipe has to pass. Each edit of one is then judged by the schema and by a dry run,
and both have to give the expected verdict. Exits 1 on a mismatch.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator

ROOT = Path(__file__).resolve().parents[2]
ABSENT = object()
VARIABLES = {"n": 2, "kind": "cosine", "half": "32", "rule": {"type": "sgd", "lr": 0.1}}

MISTAKES: list[tuple[str, Any]] = [
    ("version", ABSENT),
    ("version", 2),
    ("version", "${n}"),
    ("stage", {}),
    ("stages", {}),
    ("vars.two words", 1),
    ("stages.two words", {"type": "synthetic"}),
    ("stages.train.type", "trian"),
    ("stages.train.type", ABSENT),
    ("stages.train.epohcs", 3),
    ("stages.train.epochs", "3"),
    ("stages.train.epochs", "1${n}"),
    ("stages.train.epochs", 0),
    ("stages.train.epochs", 1.5),
    ("stages.train.precision", "half"),
    ("stages.train.ranks", {"min": 2}),
    ("stages.train.ranks", 0),
    ("stages.train.resources", {"gpu": 1}),
    ("stages.train.model", None),
    ("stages.train.model", "xc"),
    ("stages.train.model.type", "bert"),
    ("stages.train.model.dropout", 1),
    ("stages.train.model.mask_ratio", 0.5),
    ("stages.train.model.encoder.layer", 2),
    ("stages.train.inputs.tokens", "tokenize"),
    ("stages.train.optimizer.encoder.momentum", 0.9),
    ("stages.train.optimizer.encoder.lr", ABSENT),
    ("stages.train.optimizer.encoder.lr", -1),
    ("stages.train.schedule", {"warmup": 5}),
    ("stages.tokenize.tokenizer", ABSENT),
    ("stages.tokenize.data", ""),
    ("stages.labels.augment", "yes"),
    ("stages.mine", {"type": "command", "argv": "true"}),
    ("stages.mine", {"type": "command", "argv": ["true", None]}),
]

LIBERTIES: list[tuple[str, Any]] = [
    ("$schema", "anywhere"),
    ("stages.evaluate", None),
    ("stages.train.epochs", None),
    ("stages.train.epochs", "${n}"),
    ("stages.train.precision", None),
    ("stages.train.precision", "fp${half}"),
    ("stages.train.ranks", {"min": 1, "max": "${n}"}),
    ("stages.train.schedule", None),
    ("stages.train.schedule", {"warmup_steps": 5}),
    ("stages.train.schedule", {"type": None}),
    ("stages.train.schedule.type", "${kind}"),
    ("stages.train.optimizer.classifier", "${rule}"),
    ("stages.train.optimizer.spare", None),
    ("stages.mine", {"type": "command", "argv": ["echo", 1, True, "${n}"]}),
]


def edited(path: str, value: Any) -> Any:
    recipe = json.loads((ROOT / "recipes/xc_bert.json").read_text())
    recipe["vars"] |= VARIABLES | {"data": str(ROOT / "recipes/data/debtags")}

    *outer, name = path.split(".")
    holder = recipe
    for step in outer:
        holder = holder[step]

    if value is ABSENT:
        del holder[name]
    else:
        holder[name] = value
    return recipe


def ptflow_takes(ptflow: Path, recipe: Any) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "recipe.json").write_text(json.dumps(recipe))
        command = [str(ptflow), "submit", "recipe.json", "--dry-run", "--device", "cpu"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


def main() -> int:
    ptflow = Path(sys.argv[1]).resolve()
    schema = json.loads((ROOT / "docs/recipe.schema.json").read_text())
    Draft7Validator.check_schema(schema)
    validator = Draft7Validator(schema)
    faults = []

    shipped = [*ROOT.glob("recipes/*.json"), *ROOT.glob("recipes/command/*.json")]
    for file in shipped:
        errors = validator.iter_errors(json.loads(file.read_text()))
        faults += [f"{file.name}: {error.json_path}: {error.message}" for error in errors]

    for edits, is_sound in ((MISTAKES, False), (LIBERTIES, True)):
        for path, value in edits:
            recipe = edited(path, value)
            verdicts = {
                "schema": validator.is_valid(recipe),
                "ptflow": ptflow_takes(ptflow, recipe),
            }
            if set(verdicts.values()) != {is_sound}:
                faults.append(f"{path} = {value!r}: {verdicts}")

    print(f"{len(shipped)} recipes, {len(MISTAKES)} mistakes, {len(LIBERTIES)} sound edits")
    print("\n".join(faults) or "all as expected")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
