"""Write the tokenizers' tables of what Hugging Face does with each character.

Usage: python tests/oracle/tokenizer_tables.py
"""

import itertools
import pathlib
import sys
from collections.abc import Callable

import tokenizers
from tokenizers import normalizers, pre_tokenizers

STAGES = pathlib.Path(__file__).parents[2] / "pipeline/stages"
SURROGATES = range(0xD800, 0xE000)
# Marks of the lowest and the highest combining class.
LOWEST, HIGHEST = "\u0334", "\u0345"

CLEAN = normalizers.BertNormalizer(lowercase=False, strip_accents=False)
STRIP = normalizers.BertNormalizer(lowercase=False, strip_accents=True)
DECOMPOSE = normalizers.NFD()
SPLIT = pre_tokenizers.BertPreTokenizer()
SPLIT_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False)


def is_sorted_as_mark(character: str) -> bool:
    probe = HIGHEST + character + LOWEST
    is_whole = DECOMPOSE.normalize_str(character) == character
    return is_whole and DECOMPOSE.normalize_str(probe) != probe


def bert_role(code: int) -> str | None:
    cleaned = "aa" if code in SURROGATES else CLEAN.normalize_str(f"a{chr(code)}a")
    if cleaned == "aa":
        return "CHARACTER_DROPPED"
    if cleaned == "a a":
        return "CHARACTER_BLANK"
    if " " in cleaned:
        return "CHARACTER_IDEOGRAPH"
    if len(SPLIT.pre_tokenize_str(cleaned)) > 1:
        return "CHARACTER_PUNCTUATION"
    if not STRIP.normalize_str(chr(code)):
        return "CHARACTER_ACCENT"
    return "CHARACTER_COMBINING" if is_sorted_as_mark(chr(code)) else None


def byte_level_class(code: int) -> str | None:
    """A character is of the class whose run it continues."""
    if code in SURROGATES:
        return None
    for name, member in ((None, "!"), ("LETTER", "a"), ("NUMBER", "1")):
        if len(SPLIT_BYTES.pre_tokenize_str(member + chr(code))) == 1:
            return name
    return "SPACE"


def write_table(path: pathlib.Path, classify: Callable[[int], str | None], columns: int) -> None:
    ranges = []
    for value, group in itertools.groupby(range(sys.maxunicode + 1), classify):
        codes = list(group)
        if value is not None:
            ranges.append(f"{{0x{codes[0]:05X}, 0x{codes[-1]:05X}, {value}}},")

    width = max(map(len, ranges)) + 1
    source = f"tokenizers {tokenizers.__version__}"
    lines = [f"/* Written by tests/oracle/tokenizer_tables.py, from {source}. */"]
    for first in range(0, len(ranges), columns):
        row = ranges[first : first + columns]
        lines.append("".join(item.ljust(width) for item in row).rstrip())
    path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_table(STAGES / "wordpiece/roles.inc", bert_role, 2)
    write_table(STAGES / "tokenizer/classes.inc", byte_level_class, 3)
