"""Sets as NumPy, torchvision and Hugging Face write and load them: data_ecosystem.py make|check DIR.

`make` writes DIR/seed.npz again in several forms, under DIR/theirs. `check` loads the enlarged set in each folder
of DIR/cases, whose name starts with its format, and compares it with the expected.npz beside it.
"""

import gzip
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

Pairs = list[tuple[Any, Any]]


def png(pixels: Any) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    return buffer.getvalue()


def write_like_the_hub(path: Path, images: list[dict[str, Any]], labels: Any) -> None:
    import datasets  # isort: skip

    extras = {"tags": [["a", "b"], [], ["c"]], "box": [{"w": 1.5}, None, {"w": 2.5}]}
    table = datasets.Dataset.from_dict({"image": images, "label": labels, **extras})
    table = table.cast_column("image", datasets.Image())
    table.cast_column("label", datasets.ClassLabel(names=["ant", "bee", "cat"])).to_parquet(path, batch_size=2)


def make(root: Path) -> None:
    import pandas as pd

    seed = np.load(root / "seed.npz")
    out = root / "theirs"
    x = seed["x"]
    y = seed["y"]
    (out / "folder").mkdir(parents=True)
    np.savez(out / "torch.npz", images=(x.transpose(0, 3, 1, 2) / 255).astype("f4"), labels=np.eye(3)[y])
    np.savez_compressed(out / "fortran.npz", x=np.asfortranarray(x), y=y.astype(">i2"), note=np.array({"a": 1}))

    with open(out / "folder/metadata.jsonl", "w") as metadata:
        for index, label in enumerate(y.tolist()):
            (out / f"folder/{index}.png").write_bytes(png(x[index]))
            print(json.dumps({"file_name": f"{index}.png", "label": label, "note": "kept"}), file=metadata)

    embedded = [{"bytes": png(pixels), "path": None} for pixels in x]
    write_like_the_hub(out / "hub.parquet", embedded, y)
    write_like_the_hub(root / "withheld.parquet", embedded, [-1] * 3)
    outside = {"image": [{"bytes": None, "path": "../a.png"}, embedded[0]], "label": [0, 0]}
    pd.DataFrame(outside).to_parquet(root / "outside.parquet")
    frame = pd.DataFrame({"image": [png(pixels) for pixels in x], "label": y.astype("i1"), "seen": [True] * 3})
    frame.to_parquet(out / "pandas.parquet", compression="zstd")
    for codec in ("lz4", "brotli"):
        frame.to_parquet(root / f"{codec}.parquet", compression=codec)
    frame.assign(split=["train", "test", "train"]).to_parquet(root / "splits.parquet")


def load_arrays(case: Path, kind: str) -> Pairs:
    import torchvision

    if kind == "idx":
        raw = case / "MNIST/raw"
        raw.mkdir(parents=True)
        for packed in case.glob("tests-*.gz"):
            for split in ("t10k", "train"):
                (raw / packed.stem.replace("tests", split)).write_bytes(gzip.decompress(packed.read_bytes()))
        return list(torchvision.datasets.MNIST(case, train=False))
    if kind == "npy":
        return list(zip(np.load(case / "tests-images.npy"), np.load(case / "tests-labels.npy"), strict=True))
    if kind == "cifar":
        records = np.fromfile(case / "tests.bin", np.uint8).reshape(-1, 3073)
        return [(record[1:].reshape(3, 32, 32).transpose(1, 2, 0), record[0]) for record in records]
    if kind == "pixel-csv":
        rows = np.loadtxt(case / "tests.csv", np.uint8, delimiter=",", skiprows=1)
        return [(row[1:].reshape(32, 32, 3), row[0]) for row in rows]
    arrays = np.load(case / "tests.npz", allow_pickle=True)
    if case.name.endswith("torch.npz"):
        assert arrays["images"].dtype == "f4"
        return list(
            zip((arrays["images"].transpose(0, 2, 3, 1) * 255).round(), arrays["labels"].argmax(1), strict=True)
        )
    if case.name.endswith("fortran.npz"):
        assert arrays["x"].flags.f_contiguous and arrays["y"].dtype == ">i2" and arrays["note"].item() == {"a": 1}
    return list(zip(arrays["x"], arrays["y"], strict=True))


def load(case: Path, kind: str) -> Pairs:
    import datasets  # isort: skip
    import torchvision

    if kind == "folders":
        return list(torchvision.datasets.ImageFolder(case / "tests"))
    if kind == "imagefolder":
        rows = datasets.load_dataset("imagefolder", data_dir=str(case / "tests"), split="train")
        return [(row["image"], row["label"]) for row in rows]
    if kind == "webdataset":
        rows = datasets.load_dataset("webdataset", data_files=str(case / "tests.tar"), split="train")
        return [(row["png"], row["cls"]) for row in rows]
    if kind == "parquet":
        rows = datasets.Dataset.from_parquet(str(case / "tests.parquet"))
        if case.name.endswith("hub.parquet"):
            assert rows.features["label"].names == ["ant", "bee", "cat"]
            assert list(rows["tags"]) == [["c"], ["a", "b"], None]
            assert list(rows["box"]) == [{"w": 2.5}, {"w": 1.5}, None]
        if case.name.endswith("pandas.parquet"):
            return [(Image.open(io.BytesIO(row["image"])), row["label"]) for row in rows]
        return [(row["image"], row["label"]) for row in rows]
    if kind in ("csv", "tsv", "jsonl"):
        path = str(case / f"tests/set.{kind}")
        separator = "\t" if kind == "tsv" else ","
        rows = datasets.Dataset.from_json(path) if kind == "jsonl" else datasets.Dataset.from_csv(path, sep=separator)
        return [(Image.open(case / "tests" / row["path"]), row["label"]) for row in rows]
    return load_arrays(case, kind)


def plain(pairs: Any) -> list[tuple[Any, int]]:
    return [(np.asarray(image).tolist(), int(label)) for image, label in pairs]


def check(root: Path) -> None:
    for case in sorted((root / "cases").iterdir()):
        kind = case.name.split("_")[0]
        arrays = np.load(case / "expected.npz")
        found = plain(load(case, kind))
        expected = plain(zip(arrays["x"], arrays["y"], strict=True))
        if kind == "folders":
            # torchvision goes class by class.
            found.sort()
            expected.sort()
        assert found == expected, case.name


if __name__ == "__main__":
    os.environ.update(HF_HOME=f"{sys.argv[2]}/cache", HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    jobs = {"make": make, "check": check}
    jobs[sys.argv[1]](Path(sys.argv[2]))
