"""Measure how preprocessing grows with the rows, and how ranks divide a large classifier.

The data is generated: words and labels follow Zipf's law, and every label also comes up in each
tenth of the rows, so that both sizes have the same labels, even as a table. The stages of
recipes/xc_bert.json preprocess a tenth of the rows and then all of them, one stage at a time and in
a new store for each size. Then the model trains on all rows, on two ranks and on one.

A rank's CPU time and peak memory are the kernel's own counts, as last read before it ended.
"""

import argparse
import ctypes
import json
import math
import statistics
import string
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

import disk
from harness import describe_machine, make_parser, positive, prepare_process, submit_command
from jobs import POLL_S, Log, Record, start_job

STAGES = {"vocab": "train_tokenizer", "tokenize": "tokenize", "labels": "shard_labels"}
BLOCK_ROWS = 10_000
MOST_WORDS = 40  # in a row
MOST_DRAWN_LABELS = 20  # in a row, beside those that are dealt in turn
MOST_LETTERS = 12
LABEL_WORDS = 3
MB = 1e6

LIBC = ctypes.CDLL(None)


def draw_zipf(count: int, *shape: int) -> torch.Tensor:
    """Numbers below count, of which the k-th comes up in proportion to about 1 / k."""
    exponents = torch.rand(shape, dtype=torch.float64) * math.log(count + 1)
    return (exponents.exp().long() - 1).clamp(max=count - 1)


def cut_rows(matrix: torch.Tensor, lengths: torch.Tensor, blank: int) -> torch.Tensor:
    return matrix.masked_fill(torch.arange(matrix.shape[1]) >= lengths[:, None], blank)


def repeat_text(text: str, rows: int) -> torch.Tensor:
    return torch.tensor(list(text.encode()), dtype=torch.uint8).expand(rows, -1)


def join_columns(*columns: torch.Tensor | str) -> torch.Tensor:
    """Text is a matrix of bytes in which zeros are padding, since a loop would take minutes."""
    rows = next(len(each) for each in columns if not isinstance(each, str))
    parts = [repeat_text(each, rows) if isinstance(each, str) else each for each in columns]
    return torch.cat(parts, dim=1)


def as_lines(*columns: torch.Tensor | str) -> bytes:
    padded: bytes = join_columns(*columns, "\n").numpy().tobytes()
    return padded.translate(None, b"\0")


def spell_numbers(count: int) -> torch.Tensor:
    numbers = torch.arange(count)[:, None]
    powers = 10 ** torch.arange(len(str(count)) - 1, -1, -1)
    digits = (numbers // powers % 10 + ord("0")).byte()
    return digits.masked_fill((numbers < powers) & (powers > 1), 0)


def invent_words(count: int) -> torch.Tensor:
    """Common words are short, as in a language."""
    alphabet = repeat_text(string.ascii_lowercase, 1)[0]
    letters = alphabet[draw_zipf(len(alphabet), count, MOST_LETTERS)]
    lengths = torch.arange(1, count + 1).log10().long() + torch.randint(2, 7, (count,))
    return cut_rows(letters, lengths, 0)


class Lexicon:
    """Spells rows of numbered items. The number after the last stands for no item."""

    def __init__(self, separator: str, *spelling: torch.Tensor | str) -> None:
        items = join_columns(separator, *spelling)
        self.items = torch.cat([items, torch.zeros_like(items[:1])])

    def spell(self, rows: torch.Tensor) -> torch.Tensor:
        """Each row has to begin with an item, whose separator is dropped."""
        return self.items.index_select(0, rows.flatten()).view(len(rows), -1)[:, 1:]


class Corpus:
    """The same seed gives the same training rows in either form."""

    def __init__(self, options: argparse.Namespace) -> None:
        torch.manual_seed(options.seed)
        self.seed: int = options.seed
        self.word_count: int = options.words
        self.label_count: int = options.labels
        self.dealt_per_row = math.ceil(options.labels / (options.rows // 10))
        self.words = Lexicon(" ", invent_words(options.words))

        # Otherwise the common labels would all be rank 0's.
        self.shuffled_labels = torch.randperm(options.labels)

    def draw_words(self, rows: int) -> torch.Tensor:
        words = draw_zipf(self.word_count, rows, MOST_WORDS)
        return cut_rows(words, torch.randint(1, MOST_WORDS + 1, (rows,)), self.word_count)

    def draw_labels(self, first_row: int, rows: int) -> torch.Tensor:
        blank = self.label_count
        turns = first_row * self.dealt_per_row + torch.arange(rows * self.dealt_per_row)
        dealt = self.shuffled_labels[turns % self.label_count].view(rows, -1)
        drawn = self.shuffled_labels[draw_zipf(self.label_count, rows, MOST_DRAWN_LABELS)]
        drawn = cut_rows(drawn, torch.randint(1, MOST_DRAWN_LABELS + 1, (rows,)), blank)

        labels = torch.cat([dealt, drawn], dim=1).sort().values
        labels[:, 1:].masked_fill_(labels.diff() == 0, blank)
        return labels

    def blocks(self, row_count: int, seed: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yields the text of some rows, and their labels' numbers."""
        torch.manual_seed(seed)
        for first_row in range(0, row_count, BLOCK_ROWS):
            rows = min(BLOCK_ROWS, row_count - first_row)
            yield self.words.spell(self.draw_words(rows)), self.draw_labels(first_row, rows)

    def write_label_texts(self, path: Path) -> None:
        words = draw_zipf(self.word_count, self.label_count, LABEL_WORDS)
        with path.open("wb") as file:
            for block in words.split(BLOCK_ROWS):
                file.write(as_lines(self.words.spell(block)))

    def write_xc(self, folder: Path, row_count: int) -> Path:
        items = Lexicon(" ", spell_numbers(self.label_count), ":1.0")
        splits = {"trn": row_count, "tst": math.ceil(row_count / 100)}

        for offset, (split, rows) in enumerate(splits.items(), start=1):
            with (
                (folder / f"{split}_X.txt").open("wb") as text_file,
                (folder / f"{split}_X_Y.txt").open("wb") as label_file,
            ):
                label_file.write(f"{rows} {self.label_count}\n".encode())
                for text, labels in self.blocks(rows, self.seed + offset):
                    text_file.write(as_lines(text))
                    label_file.write(as_lines(items.spell(labels)))

        self.write_label_texts(folder / "Y.txt")
        return folder

    def write_table(self, folder: Path, row_count: int) -> Path:
        names = Lexicon("|", "tag", spell_numbers(self.label_count))
        path = folder / "rows.csv"

        with path.open("wb") as file:
            file.write(b"text,labels\n")
            for text, labels in self.blocks(row_count, self.seed + 1):
                file.write(as_lines(text, ",", names.spell(labels)))
        return path


@dataclass
class Usage:
    """Not a number, for a rank that was gone before the first look."""

    cpu_s: float = math.nan
    peak_bytes: float = math.nan


@dataclass
class Measurement:
    submit_s: float  # with the hashing of the input files
    wall_s: float  # from the stage's launch until its output is published
    ranks: list[Usage]


def read_usage(pid: int) -> Usage | None:
    """None once the process has ended. Its clock is finer than the ticks in /proc."""
    clock = ctypes.c_int()
    if LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        return None

    try:
        cpu_s = time.clock_gettime(clock.value)
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return None

    peak_kib = status.partition("VmHWM:")[2].partition("kB")[0]
    return Usage(cpu_s, 1024 * int(peak_kib)) if peak_kib else None


def started_ranks(events: list[Record]) -> list[Record]:
    reports = [event["report"] for event in events if event["type"] == "report"]
    return [report for report in reports if report["kind"] == "started"]


def stage_wall_s(events: list[Record], stage: str) -> float:
    """Exits unless the submit ran that stage alone, from its beginning and in one attempt."""
    own = {event["type"]: event for event in events if event.get("stage") == stage}
    plan = own["planned"]["plan"]
    if plan["reason"] not in ("it has not run yet", "forced"):
        sys.exit(f"{stage} was to run afresh, but its plan is {plan}")

    launched = [event["stage"] for event in events if event["type"] == "launched"]
    if launched != [stage]:
        sys.exit(f"{stage} was to be launched once and alone, but the launches were {launched}")
    return float(own["finished"]["time_s"] - own["launched"]["time_s"])


def measure(command: list[str], folder: Path, stage: str) -> Measurement:
    log = Log(folder / "run" / "events.jsonl")
    earlier = len(log.read())
    usages: dict[int, Usage] = {}

    start_s = time.perf_counter()
    with start_job(command, folder) as job:
        while job.launcher.poll() is None:
            for report in started_ranks(log.read()[earlier:]):
                if usage := read_usage(report["pid"]):
                    usages[report["rank"]] = usage
            time.sleep(POLL_S)
    submit_s = time.perf_counter() - start_s

    if job.launcher.returncode != 0:
        sys.exit(f"{job.output.read_text()}{stage} ended with status {job.launcher.returncode}")

    events = log.read()[earlier:]
    ranks = [usages.get(rank, Usage()) for rank in range(len(started_ranks(events)))]
    if len(usages) < len(ranks):
        print(f"{stage} ended too soon to be measured; give more --rows", file=sys.stderr)
    return Measurement(submit_s, stage_wall_s(events, stage), ranks)


class Trial:
    """One size of the data, with a run and a store of its own."""

    def __init__(self, options: argparse.Namespace, folder: Path, rows: int) -> None:
        self.options = options
        self.folder = folder
        self.rows = rows

        print(f"writing {rows:,} rows", file=sys.stderr)
        corpus = Corpus(options)
        write = corpus.write_table if options.form == "table" else corpus.write_xc
        (folder / "data").mkdir(parents=True)
        self.data = write(folder / "data", rows)
        self.data_bytes = sum(path.stat().st_size for path in (folder / "data").iterdir())
        disk.settle(folder / "data")

    def submit(self, stage: str, *flags: str) -> Measurement:
        print(f"running {stage}", *flags, file=sys.stderr)
        settings: dict[str, object] = {
            "data": self.data,
            "train.model.encoder.width": self.options.width,
            "train.steps": self.options.steps,
            "train.schedule.warmup_steps": 0,
        }
        command = submit_command(self.options.ptflow, self.folder, settings, until=stage)
        return measure([*command, *flags], self.folder, stage)

    def preprocess(self) -> dict[str, Measurement]:
        return {stage: self.submit(stage) for stage in STAGES}

    def train(self, ranks: int) -> tuple[Measurement, list[Record]]:
        """Forced, since the number of ranks is no part of a stage's key."""
        measurement = self.submit("train", "--ranks", str(ranks), "--force", "train")
        return measurement, Log(self.folder / "run" / "train" / "metrics.jsonl").read()

    def label_count(self) -> int:
        manifest = json.loads((self.folder / "run" / "labels" / "shards.json").read_text())
        return int(manifest["attributes"]["label_count"])


def print_row(name: str, *cells: str) -> None:
    print(f"{name:24}" + "".join(f"{cell:>12}" for cell in cells))


def figures(measurement: Measurement) -> list[float]:
    (rank,) = measurement.ranks
    return [measurement.submit_s, measurement.wall_s, rank.cpu_s, rank.peak_bytes / MB]


def compare_preprocessing(tenth: Trial, whole: Trial) -> None:
    small = tenth.preprocess()
    large = whole.preprocess()

    for trial in (tenth, whole):
        size = f"{trial.data_bytes / MB:,.0f} MB"
        print(f"{trial.rows:,} rows with {trial.label_count():,} labels are {size}")

    for stage, kind in STAGES.items():
        few = figures(small[stage])
        many = figures(large[stage])
        print()
        print_row(f"{kind}, 1 rank", "submit s", "wall s", "CPU s", "peak MB")
        print_row(f"  {tenth.rows:,} rows", *(f"{each:.2f}" for each in few))
        print_row(f"  {whole.rows:,} rows", *(f"{each:.2f}" for each in many))
        print_row("  ratio", *(f"{b / a:.2f}" for a, b in zip(few, many, strict=True)))


def compare_training(trial: Trial) -> None:
    runs = {ranks: trial.train(ranks) for ranks in (2, 1)}
    width = trial.options.width
    whole_mb = trial.label_count() * width * (4 + 4) / MB  # fp32 weights and momentum

    print()
    print_row(f"train, width {width}", "whole MB", "share MB", "peak MB", "peak/share", "CPU s")
    for ranks, (measurement, _) in runs.items():
        for rank, usage in enumerate(measurement.ranks):
            sizes_mb = [whole_mb, whole_mb / ranks, usage.peak_bytes / MB]
            cells = [*sizes_mb, sizes_mb[2] / sizes_mb[1], usage.cpu_s]
            print_row(f"  rank {rank} of {ranks}", *(f"{each:.2f}" for each in cells))
    print("Whole and share are the classifier's weights and momentum. A rank's peak also holds the")
    print("copy of its share that checkpoints are written from, and the encoder.\n")

    print_row(f"train, {trial.options.steps} steps", "wall s", "step s", "last loss")
    for ranks, (measurement, steps) in runs.items():
        step_s = statistics.median(step["step_s"] for step in steps)
        times = [f"{measurement.wall_s:.2f}", f"{step_s:.2f}"]
        print_row(f"  on {ranks}", *times, f"{steps[-1]['loss']:.6f}")


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--rows", type=positive, default=2_000_000, help="training rows")
    parser.add_argument("--labels", type=positive, default=3_000_000, help="labels")
    parser.add_argument("--words", type=positive, default=1_000_000, help="words to draw from")
    parser.add_argument("--width", type=positive, default=64, help="of encoder and classifier")
    parser.add_argument("--steps", type=positive, default=5, help="training steps")
    parser.add_argument("--seed", type=int, default=42, help="of the data")
    parser.add_argument(
        "--form", choices=["xc", "table"], default="xc", help="XC text files, or one CSV file"
    )
    parser.add_argument(
        "--folder", type=Path, default=tempfile.gettempdir(), help="where to work, in up to 5 GB"
    )
    options = parser.parse_args()

    if options.rows < 10:
        parser.error("--rows must be at least 10")
    if not options.folder.is_dir():
        parser.error(f"--folder: {options.folder} is not a folder")
    return options


def main() -> None:
    options = parse_options()
    prepare_process(options.cores)
    print(describe_machine())

    with tempfile.TemporaryDirectory(prefix="ptflow-bench-", dir=options.folder) as name:
        tenth = Trial(options, Path(name) / "tenth", options.rows // 10)
        whole = Trial(options, Path(name) / "whole", options.rows)
        compare_preprocessing(tenth, whole)
        compare_training(whole)


if __name__ == "__main__":
    main()
