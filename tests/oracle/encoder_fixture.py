"""Write tests/fixtures/encoders/: tiny pretrained folders, and what transformers computes of them.

Each is saved in another of the ways that people have: under a language model's head, in 16 bits,
in shards, with TensorFlow's names for the norms, and inside an NGAME model.
"""

import json
import shutil
import string
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, AutoTokenizer

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "encoders"
NGAME_PREFIX = "embedding_labels.encoder.transformer.0.auto_model."

WIDTH = 12
MAX_LENGTH = 14
LABEL_START = 5

TEXTS = ["the cat", "", "a <pad> b", "Dogs bark at the moon, all night long", "zebra"]
LABEL_TEXTS = [f"{a} {b}" for a in ("red", "blue", "tiny", "old", "wet") for b in "wxyz"]

SIZES = {
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 20,
    "max_position_embeddings": MAX_LENGTH + 2,
}
DISTILLED_SIZES = {
    "dim": WIDTH,
    "n_layers": 2,
    "n_heads": 3,
    "hidden_dim": 20,
    "max_position_embeddings": MAX_LENGTH + 2,
}


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines))


def write_data():
    rows = [f"{len(TEXTS)} {len(LABEL_TEXTS)}", *(f"{3 * row}:1" for row in range(len(TEXTS)))]
    write_lines(FOLDER / "data" / "Y.txt", LABEL_TEXTS)
    for split in ("trn", "tst"):
        write_lines(FOLDER / "data" / f"{split}_X.txt", TEXTS)
        write_lines(FOLDER / "data" / f"{split}_X_Y.txt", rows)


def write_wordpiece(folder):
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", *letters]
    write_lines(folder / "vocab.txt", tokens)
    return len(tokens)


def write_bpe(folder):
    merges = ["t h", "th e", "a t", "a r", "o n", "l l", "n g", "r a"]
    merged = [merge.replace(" ", "") for merge in merges]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(ByteLevel.alphabet()), *merged, "<mask>"]
    write_lines(folder / "vocab.json", [json.dumps({token: n for n, token in enumerate(tokens)})])
    write_lines(folder / "merges.txt", ["#version: 0.2", *merges])
    return len(tokens)


def draw(model):
    """Far wider than training's start, where zero biases and flat attention would hide a fault."""
    for name, value in model.named_parameters():
        is_gain = "norm" in name.lower() and name.endswith("weight")
        value.data = is_gain + 0.25 * torch.randn(value.shape)
    return model


def write_model(kind, write_tokenizer, precision, shard_size="1GB", **sizes):
    folder = FOLDER / kind
    config = AutoConfig.for_model(kind, vocab_size=write_tokenizer(folder), **sizes)
    model = draw(AutoModelForMaskedLM.from_config(config))
    model.to(precision).save_pretrained(folder, max_shard_size=shard_size)
    return folder


def use_old_norm_names(path):
    def rename(name):
        name = name.replace("LayerNorm.weight", "LayerNorm.gamma")
        return name.replace("LayerNorm.bias", "LayerNorm.beta")

    tensors = {rename(name): value.clone() for name, value in load_file(path).items()}
    save_file(tensors, path, {"format": "pt"})


def write_ngame(folder):
    """Returns its label encoder. The file holds another encoder too, which must not be taken."""
    wanted, other = (draw(AutoModel.from_pretrained(folder, dtype=torch.float32)) for _ in range(2))
    tensors = {NGAME_PREFIX + name: value for name, value in wanted.state_dict().items()}
    tensors |= {"documents." + name: value for name, value in other.state_dict().items()}
    save_file(tensors, FOLDER / "ngame.safetensors")
    return wanted


def pool(model, folder, texts):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    rows = [tokenizer(text, truncation=True, max_length=MAX_LENGTH)["input_ids"] for text in texts]
    model = model.double().eval()
    return torch.stack([model(torch.tensor([row])).last_hidden_state[0].mean(0) for row in rows])


def start_weights(documents, vectors):
    mean = documents.mean(0)
    spread = (documents - mean).square().sum(1).mean().sqrt()
    own = vectors - torch.outer(vectors @ mean, mean) / (mean @ mean)
    directions = torch.nn.functional.normalize(own, dim=1)
    return LABEL_START * (directions / spread - mean / (mean @ mean))


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    torch.manual_seed(3)
    write_data()

    bert = write_model("bert", write_wordpiece, torch.float32, **SIZES)
    distilbert = write_model("distilbert", write_wordpiece, torch.float16, **DISTILLED_SIZES)
    roberta = write_model(
        "roberta", write_bpe, torch.bfloat16, "8KB", type_vocab_size=1, layer_norm_eps=0.01, **SIZES
    )
    use_old_norm_names(bert / "model.safetensors")

    folders = (bert, distilbert, roberta)
    expected = {each.name: pool(AutoModel.from_pretrained(each), each, TEXTS) for each in folders}
    expected["ngame"] = pool(write_ngame(distilbert), distilbert, TEXTS)
    labels = pool(AutoModel.from_pretrained(bert), bert, LABEL_TEXTS)
    expected["start"] = start_weights(expected["bert"], labels)
    save_file(
        {name: each.float() for name, each in expected.items()}, FOLDER / "expected.safetensors"
    )


if __name__ == "__main__":
    with torch.no_grad():
        main()
