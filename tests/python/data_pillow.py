"""Writes images and what Pillow makes of them: data_pillow.py resize|modes|decode OUT [FOLDER]."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

ORIENTATION_TAG = 0x0112


def resize(out: Path) -> None:
    random = np.random.default_rng(0)
    # Each is the width and height before, and then after.
    sizes = [[500, 375, 341, 256], [75, 56, 224, 224], [1, 1, 3, 2], [28, 28, 28, 14]]
    for case, (width, height, new_width, new_height) in enumerate(sizes + random.integers(1, 60, (36, 4)).tolist()):
        folder = out / str(case)
        folder.mkdir()
        shape = (height, width) if case % 2 else (height, width, 3)
        source = Image.fromarray(random.integers(0, 256, shape, np.uint8))
        source.save(folder / "source.png")
        source.convert("L").save(folder / "grey.png")
        for name in ("nearest", "bilinear", "bicubic", "lanczos", "box"):
            source.resize((new_width, new_height), Image.Resampling[name.upper()]).save(folder / f"{name}.png")


def modes(out: Path) -> None:
    files = out / "files"
    files.mkdir()
    coarse = np.random.default_rng(0).integers(0, 256, (4, 5, 4), np.uint8)
    alpha = Image.fromarray(coarse[..., 3]).resize((48, 32))
    picture = Image.fromarray(coarse[..., :3]).resize((48, 32))
    picture.putalpha(alpha)
    for extension, names in {
        "png": ["1", "L", "LA", "P", "RGB", "RGBA"],
        "jpg": ["L", "RGB", "CMYK"],
        "tiff": ["1", "L", "RGB", "RGBA", "CMYK"],
        "bmp": ["1", "L", "P", "RGB"],
        "gif": ["L", "P"],
        "webp": ["RGB", "RGBA"],
    }.items():
        for mode in names:
            picture.convert(mode).save(files / f"{mode}.{extension}")
    picture = picture.convert("RGB")
    picture.save(files / "progressive.jpg", progressive=True)
    for orientation in range(10):
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        picture.save(files / f"exif{orientation}.jpg", exif=exif)
    decode(out, files)


def decode(out: Path, files: Path) -> None:
    (out / "pillow").mkdir()
    for file in files.iterdir():
        pixels = np.asarray(ImageOps.exif_transpose(Image.open(file)).convert("RGB"))
        Image.fromarray(pixels).save(out / "pillow" / f"{file.name}.png", compress_level=0)


def main() -> None:
    job = sys.argv[1]
    out = Path(sys.argv[2])
    if job == "decode":
        decode(out, Path(sys.argv[3]))
    elif job == "resize":
        resize(out)
    else:
        modes(out)


if __name__ == "__main__":
    main()
