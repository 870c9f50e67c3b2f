"""Hold pack_images to WebDataset, Pillow and NumPy.

Usage: check_shards.py PTFLOW

Packs generated images and arrays and reads the shards with webdataset, then indexes shards that
webdataset wrote. An assertion fails on any mismatch.
"""

import io
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import webdataset
from PIL import Image

INDEX_HEADER_BYTES = 48
RANDOM = np.random.default_rng(0)


def pack(program, folder, name, **options):
    stage = {"type": "pack_images", "ranks": 2, **options}
    recipe = folder / f"{name}.json"
    recipe.write_text(json.dumps({"version": 1, "name": name, "stages": {"images": stage}}))
    subprocess.run([program, "submit", recipe, "--run", folder / "runs" / name], check=True)
    return folder / "runs" / name / "images"


def manifest(output):
    return json.loads((output / "shards.json").read_text())


def stream(output, split):
    """The samples of a split, as webdataset finds them in its tars."""
    tars = sorted(str(tar) for tar in output.glob(f"{split}-*.tar"))
    return webdataset.WebDataset(tars, shardshuffle=False)


def indexed(output, split):
    """The samples of a split as tuples of bytes, from where its indexes point."""
    listed = manifest(output)["splits"][split]
    width = len(listed["fields"])

    for number, count in enumerate(listed["shards"]):
        tar = (output / f"{split}-{number:06}.tar").read_bytes()
        index = (output / f"{split}-{number:06}.index").read_bytes()
        entries = struct.iter_unpack("<QII", index[INDEX_HEADER_BYTES:][: count * width * 16])
        fields = [tar[offset : offset + size] for offset, size, _ in entries]
        yield from (tuple(fields[i : i + width]) for i in range(0, len(fields), width))


def check_statistics(output, pixels):
    attributes = manifest(output)["attributes"]
    np.testing.assert_allclose(attributes["mean"], pixels.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(attributes["deviation"], pixels.std(axis=0), rtol=1e-9)


def colour_pixels(files):
    images = [np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]
    return np.concatenate([image.reshape(-1, 3) for image in images]) / 255


def random_picture(grey=False):
    size = tuple(RANDOM.integers(20, 60, 2))
    return Image.fromarray(RANDOM.integers(0, 256, size if grey else (*size, 3), dtype=np.uint8))


def check_folder(program, folder):
    written = set()
    for i in range(60):
        path = folder / "pictures" / "abcd"[i % 4] / f"{i}.{('jpg', 'png', 'bmp')[i % 3]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        random_picture(grey=i % 5 == 0).save(path)
        written.add((path.read_bytes(), str(i % 4).encode()))

    output = pack(program, folder, "folder", data="pictures", shard_samples=16)
    found = {}
    for split in ("trn", "val"):
        found[split] = list(stream(output, split).to_tuple("jpg;png;bmp", "cls"))
        assert found[split] == list(indexed(output, split))

    assert len(found["val"]) == 6 and sorted(found["trn"] + found["val"]) == sorted(written)
    check_statistics(output, colour_pixels(file for file, _ in found["trn"]))


def check_array(program, folder, name, array):
    np.save(folder / f"{name}.npy", array)
    output = pack(program, folder, name, data=f"{name}.npy", shard_samples=7)
    expected = array.astype(np.float32).transpose(0, 2, 3, 1)

    for split, rows in (("trn", expected[:18]), ("val", expected[18:])):
        found = [sample["npy"] for sample in stream(output, split).decode()]
        np.testing.assert_array_equal(found, rows)
    check_statistics(output, expected[:18].reshape(-1, array.shape[1]).astype(np.float64))


def write_webdataset(pattern, make_sample):
    pattern.parent.mkdir()
    with webdataset.ShardWriter(str(pattern), maxcount=20, verbose=0) as writer:
        for i in range(50):
            writer.write(make_sample(i))


def check_webdataset(program, folder, name, ending):
    def make_sample(i):
        key = f"{'long/' * 30}bild-ä{i}"
        return {"__key__": key, "jpg": random_picture(), "cls": i % 7, "json": {"i": i}}

    write_webdataset(folder / name / f"%06d.{ending}", make_sample)
    shards = f"{folder / name}/{{000000..000002}}.{ending}"
    written = list(webdataset.WebDataset(shards, shardshuffle=False).to_tuple("jpg", "cls"))

    output = pack(program, folder, name, data=shards, val=0.2)
    training = list(indexed(output, "trn"))
    validation = list(indexed(output, "val"))

    assert len(validation) == 10 and sorted(training + validation) == sorted(written)
    check_statistics(output, colour_pixels(file for file, _ in training))


def check_dotted_fields(program, folder):
    """Keys with dots, which webdataset writes and cannot read, and arrays with channels first."""
    fields = RANDOM.normal(5, 2, (50, 6, 4, 8)).astype(np.float32)
    write_webdataset(
        folder / "dotted" / "%06d.tar", lambda i: {"__key__": f"2020.{i}", "npy": fields[i]}
    )
    output = pack(program, folder, "dotted", data="dotted", val=0)

    found = [np.load(io.BytesIO(file)) for (file,) in indexed(output, "trn")]
    np.testing.assert_array_equal(found, fields)
    assert manifest(output)["attributes"]["channels_first"]
    check_statistics(output, fields.transpose(0, 2, 3, 1).reshape(-1, 6).astype(np.float64))


def main():
    program = Path(sys.argv[1]).resolve()
    array = RANDOM.normal(1000, 30, (20, 7, 6, 9))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        check_folder(program, folder)
        check_array(program, folder, "fortran", np.asfortranarray(array.astype(">f8")))
        check_array(program, folder, "halves", array.astype(np.float16))
        check_array(program, folder, "integers", array.astype(np.int16))
        check_webdataset(program, folder, "plain", "tar")
        check_webdataset(program, folder, "packed", "tar.gz")
        check_dotted_fields(program, folder)
    print("all agree")


if __name__ == "__main__":
    main()
