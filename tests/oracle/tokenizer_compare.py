"""Compare ptflow's token ids with those of Hugging Face's tokenizers.

Usage: python tests/oracle/tokenizer_compare.py build/ptflow [MODEL_FOLDER]...

Each model is read from its tokenizer.json and from its vocabulary files, and compared on debdeps
and on generated text. Without a model, it compares a learnt vocabulary, and one with a token for
each character under every normalizer setting. Shards are read by WebDataset and saved tokenizers
by AutoTokenizer, so both can use what ptflow writes. Exits with 1 if anything differs.
"""

import gzip
import itertools
import json
import pathlib
import random
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Iterator

import numpy as np
import webdataset
from tokenizers import BertWordPieceTokenizer, Tokenizer
from transformers import AutoTokenizer

DEBDEPS = pathlib.Path(__file__).resolve().parents[2] / "recipes/data/debdeps"
UNCUT = 65536
CODES_IN_A_ROW = 32
MIXED_ROWS = 20000

# All that a line of UTF-8 can hold.
CHARACTERS = [
    chr(code)
    for code in range(1, sys.maxunicode + 1)
    if code != ord("\n") and not 0xD800 <= code < 0xE000
]

ACCENTED = ["Café", "naïve", "Ångström", "Tiếng", "Việt", "İstanbul", "ΟΔΟΣ", "Йод", "한국어"]
FRAGMENTS = [
    ACCENTED + [unicodedata.normalize("NFD", word) for word in ACCENTED],
    ["日本語", "中", "テキスト", "ガ", "、", "\uf900", "\U00020000", "ภาษาไทย", "हिन्दी"],
    ["😀", "👩\u200d👧", "❤\ufe0f", "🇩🇪", "👍🏽"],
    [c for c in CHARACTERS[:0x2100] if unicodedata.category(c) in ("Cc", "Cf")] + ["\ufffd"],
    [c for c in CHARACTERS if c.isspace()] + ["  ", "   ", " \t "],
    [" "],
    ["[CLS]", "[SEP]", "[MASK]", "[UNK]", "[PAD]", "[sep]", "[", "]"],
    ["<s>", "</s>", "<mask>", " <mask> ", "<pad>", "<unk>", "<|endoftext|>", "<", ">"],
    ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'", "12", "½", "!?", "##", "--"],
    ["the", "Library", "unaffable", "x86_64", "a", "E", "é"],
    CHARACTERS[:0x3100],
]
MARKS = [c for c in CHARACTERS if unicodedata.combining(c)]
SPACING_MARKS = [c for c in MARKS if unicodedata.category(c) != "Mn"]

Texts = dict[str, list[str]]
Rows = dict[str, list[list[int]]]


def read_lines(path: pathlib.Path) -> list[str]:
    """As ptflow does, which trims them."""
    lines = gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")
    return [line.strip(" \t\r") for line in lines]


def write_lines(path: pathlib.Path, lines: list[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def make_texts() -> Texts:
    """Every character, beside each class of neighbour; then mixtures, marks and long words."""
    each = [f"a{c}a {c}1{c}." for c in CHARACTERS]
    firsts = range(0, len(each), CODES_IN_A_ROW)
    draw = random.Random(1)

    def mix(groups: list[list[str]], count: int) -> str:
        return "".join(draw.choice(draw.choice(groups)) for _ in range(count))

    mixed = [mix(FRAGMENTS, 20) for _ in range(MIXED_ROWS)]
    marks = [mix([MARKS, SPACING_MARKS, ["a", "\u034f", "\u200b"]], 20) for _ in range(2000)]
    letters = ["a", "ab", "etaoinshr", "é", "한", "😀", "=", "0123456789"]
    sizes = [33, 34, 99, 100, 101, 1000, 10000]
    long = [mix([list(alphabet)], size) for alphabet in letters for size in sizes]
    return {
        "trn": [" ".join(each[first : first + CODES_IN_A_ROW]) for first in firsts],
        "tst": [f". {line} ." for line in mixed + marks + long],
    }


def read_rows(folder: pathlib.Path, split: str) -> Iterator[list[int]]:
    shards = sorted(str(path) for path in folder.glob(f"{split}-*.tar"))
    for pack in webdataset.WebDataset(shards, shardshuffle=False).decode():
        ends = np.cumsum(pack["tokens.lengths.npy"])
        yield from (row.tolist() for row in np.split(pack["tokens.npy"], ends[:-1]))


def encode(reference, texts: Texts, max_length: int) -> Rows:
    reference.no_padding()
    reference.enable_truncation(max_length)
    return {split: [reference.encode(line).ids for line in lines] for split, lines in texts.items()}


class Comparison:
    def __init__(self, program: str, scratch: pathlib.Path):
        self.program = program
        self.scratch = scratch
        self.runs = 0
        self.differences = 0

        self.debdeps = {
            "trn": read_lines(DEBDEPS / "trn_X.txt.gz") + read_lines(DEBDEPS / "Y.txt.gz"),
            "tst": read_lines(DEBDEPS / "tst_X.txt.gz"),
        }
        self.generated = make_texts()
        for split, lines in self.generated.items():
            write_lines(scratch / "generated" / f"{split}_X.txt", lines)

    def tokenize(self, tokenizer, texts: Texts, max_length: int, **earlier: dict) -> pathlib.Path:
        """The stage's output, from a store of its own."""
        is_debdeps = texts is self.debdeps
        stage = {
            "type": "tokenize",
            "data": str(DEBDEPS if is_debdeps else self.scratch / "generated"),
            "augment": is_debdeps,
            "tokenizer": str(tokenizer),
            "max_length": max_length,
        }
        self.runs += 1
        recipe = self.scratch / str(self.runs) / "recipe.json"
        stages = earlier | {"tokenize": stage}
        write_lines(recipe, [json.dumps({"version": 1, "name": "compare", "stages": stages})])

        command = [self.program, "submit", recipe, "--run", recipe.parent / "run"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(result.stderr)
        return recipe.parent / "run/tokenize"

    def count(self, title: str, lines: list[str], rows, expected) -> None:
        wrong = [line for line, a, b in zip(lines, rows, expected, strict=True) if a != b]
        examples = (ascii(line)[:300] for line in wrong[:3])
        print(f"{title}: {len(wrong)} of {len(lines)} rows differ", *examples, flush=True)
        self.differences += len(wrong)

    def check_shards(self, title: str, output: pathlib.Path, texts: Texts, expected: Rows) -> None:
        for split, lines in texts.items():
            self.count(f"{title}, {split}", lines, read_rows(output, split), expected[split])

    def check_saved(self, title: str, output: pathlib.Path, texts: Texts, expected: Rows) -> None:
        folder = output / "tokenizer"
        lines = texts["tst"]
        rows = AutoTokenizer.from_pretrained(folder)(lines, verbose=False)["input_ids"]
        self.count(f"{title}, saved, AutoTokenizer", lines, rows, expected["tst"])

        saved = Tokenizer.from_file(str(folder / "tokenizer.json"))
        rows = [saved.encode(line).ids for line in lines]
        self.count(f"{title}, saved, tokenizers", lines, rows, expected["tst"])

    def compare_model(self, model: pathlib.Path) -> None:
        reference = Tokenizer.from_file(str(model / "tokenizer.json"))
        older = self.scratch / f"{self.runs}-older"
        others = shutil.ignore_patterns("tokenizer.json", "*.safetensors", "*.bin", ".*")
        forms = {
            "tokenizer.json": model,
            "vocabulary files": shutil.copytree(model, older, ignore=others),
        }
        fingerprints = set()

        for name, texts, max_length in (
            ("debdeps", self.debdeps, UNCUT),
            ("debdeps at 32", self.debdeps, 32),
            ("generated", self.generated, UNCUT),
        ):
            expected = encode(reference, texts, max_length)
            for form, folder in forms.items():
                title = f"{model.name}, {form}, {name}"
                output = self.tokenize(folder, texts, max_length)
                self.check_shards(title, output, texts, expected)
                fingerprints.add(read_fingerprint(output))
                if texts is self.generated:
                    self.check_saved(title, output, texts, expected)

        print(f"{model.name}: {len(fingerprints)} fingerprint for both forms")
        self.differences += len(fingerprints) - 1

    def compare_learnt(self) -> None:
        vocab = {"type": "train_tokenizer", "data": str(DEBDEPS)}
        output = self.tokenize("@vocab", self.debdeps, UNCUT, vocab=vocab)
        reference = BertWordPieceTokenizer(str(output.parent / "vocab/vocab.txt"))
        expected = encode(reference, self.debdeps, UNCUT)
        self.check_shards("learnt, debdeps", output, self.debdeps, expected)
        self.check_saved("learnt, debdeps", output, self.debdeps, expected)

    def compare_normalizer(self, lower_case: bool, strip_accents: bool) -> None:
        """With a token for each character of the planes in use, equal ids mean equal text."""
        folder = self.scratch / f"{self.runs}-characters"
        visible = [c for c in CHARACTERS if not c.isspace() and ord(c) >> 16 in (0, 1, 2, 3, 14)]
        specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        write_lines(folder / "vocab.txt", specials + visible + [f"##{c}" for c in visible])

        split_ideographs = lower_case == strip_accents
        settings = {
            "do_lower_case": lower_case,
            "strip_accents": strip_accents,
            "tokenize_chinese_chars": split_ideographs,
        }
        write_lines(folder / "tokenizer_config.json", [json.dumps(settings)])

        reference = BertWordPieceTokenizer(
            str(folder / "vocab.txt"),
            lowercase=lower_case,
            strip_accents=strip_accents,
            handle_chinese_chars=split_ideographs,
        )
        output = self.tokenize(folder, self.generated, UNCUT)
        expected = encode(reference, self.generated, UNCUT)
        self.check_shards(json.dumps(settings), output, self.generated, expected)


def read_fingerprint(output: pathlib.Path) -> int:
    return json.loads((output / "shards.json").read_text())["attributes"]["fingerprint"]


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(sys.argv[1], pathlib.Path(scratch))
        for model in sys.argv[2:]:
            comparison.compare_model(pathlib.Path(model).resolve())
        if len(sys.argv) == 2:
            comparison.compare_learnt()
            for switches in itertools.product((True, False), repeat=2):
                comparison.compare_normalizer(*switches)
    return int(comparison.differences > 0)


if __name__ == "__main__":
    sys.exit(main())
