"""Finds the peer's fastest settings, one choice at a time, and remembers them for this machine."""

import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from harness import describe_machine
from steps.settings import Settings
from steps.turns import Bench


def search(
    start: Settings, changes: list[dict[str, Any]], race: Callable[[list[Settings]], list[float]]
) -> Settings:
    """Keeps each change that saves time. One that cannot run here is reported and passed over."""
    best = start

    for change in changes:
        candidate = replace(best, **change)
        try:
            best_s, step_s = race([best, candidate])
        except SystemExit as failure:
            print(f"    {candidate}: failed: {str(failure)[-600:]}", file=sys.stderr)
            continue

        print(f"    {candidate}: {step_s / best_s:.2f} of the best time so far", file=sys.stderr)
        if step_s < best_s:
            best = candidate
    return best


def subject_of(bench: Bench, recipe: Path, *details: object) -> list[object]:
    """All that a search's winner depends on."""
    gpu = bench.gpu.name() if bench.gpu else None
    return [describe_machine(), gpu, json.loads(recipe.read_text()), *details]


def remembered(cache: Path, subject: object, again: bool, find: Callable[[], Settings]) -> Settings:
    digest = hashlib.sha256(json.dumps(subject, sort_keys=True).encode()).hexdigest()
    path = cache / "settings" / f"{digest[:16]}.json"

    if again or not path.exists():
        text = json.dumps({"subject": subject, "settings": asdict(find())}, indent=2)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    return Settings(**json.loads(path.read_text())["settings"])
