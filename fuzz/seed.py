"""Writes small valid inputs for each target into corpus/. Needs numpy and pillow."""

import gzip
import io
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

# An input is one byte of switches, followed by files with dividers between them. See src/lib.rs.
DIVIDER = b"@@@@"
REGRESSION = 1 << 2
NORMALISATION = 1 << 6
# The lowest two bits select one of the target's FILE_NAMES.
NPY, IDX, CIFAR, NPZ = range(4)
CSV, JSON_LINES, METADATA_CSV, TEXT = range(4)

# The value of -max_len in the script `run`.
MAX_INPUT_BYTES = 4096


def npy(array: Any) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def encoded(image: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


def case(switches: int, *files: bytes) -> bytes:
    return bytes([switches]) + DIVIDER.join(files)


def arrays() -> list[bytes]:
    pixels = np.arange(24, dtype="u1").reshape(2, 2, 2, 3) * 11
    flat = pixels.reshape(2, 12)
    column_major = np.asfortranarray(pixels.reshape(2, 3, 2, 2) / 255, "f4")
    normalised = (pixels / 255 - 0.5) * 4

    indices = np.array([1, 0])
    one_hot = np.eye(2, dtype="f2")
    names = np.array(["ant", "ox"])

    pairs = []
    for stack in (pixels, flat, column_major, normalised):
        for labels in (indices, one_hot, names):
            pairs.append((npy(stack), npy(labels)))

    # An IDX header holds a code for the type and the rank, and then the shape.
    idx_images = struct.pack(">4I", 0x803, 2, 3, 4) + pixels.tobytes()
    idx_labels = struct.pack(">2I", 0x801, 2) + b"\1\0"
    # A CIFAR-10 record is a label and 32x32 pixels in three channels.
    cifar_record = bytes(1 + 3 * 32 * 32)
    return [
        *(case(NPY | NORMALISATION, *pair) for pair in pairs),
        *(case(NPZ | NORMALISATION, *pair, npy(names), npy(indices)) for pair in pairs),
        case(IDX, idx_images, idx_labels),
        case(IDX, gzip.compress(idx_images), gzip.compress(idx_labels)),
        case(CIFAR, cifar_record),
    ]


def tables() -> list[bytes]:
    names = b"1x1,1x2,1x3,2x1,2x2,2x3,3x1,3x2,3x3"
    pixels = b"0,9,200,3,4,50,6,70,0"
    return [
        case(CSV, b"Title\npath,label,note\na.png,1,x\n\nb.png,0,\n"),
        case(CSV | REGRESSION, b'sep=;\r\na.png;-0,5\r\n"C:\\x\\b.png";2\r\n'),
        case(CSV, "id\tclass\na\tox\nb\tant\n".encode("utf-16"), b"ant\nn01 bee\nox\n"),
        case(JSON_LINES, b'{"path": "a.png", "label": 1}\n{"path": "b.png", "label": "0", "more": [1]}\n'),
        case(METADATA_CSV, b"file_name,label\na.png,c2\nb.png,c10\n"),
        case(TEXT, b"a.png 1\nb.png 0\n"),
        case(CSV, b"label,%b\n1,%b\n" % (names, pixels)),
        case(CSV, b"1,%b\n2,%b\n" % (pixels, pixels)),
    ]


def images() -> list[bytes]:
    picture = Image.linear_gradient("L").resize((9, 9))
    jpegs = [encoded(picture.convert(mode), "jpeg") for mode in ("L", "RGB", "CMYK")]
    pngs = [encoded(picture.convert(mode), "png") for mode in ("LA", "P", "RGBA", "I;16")]
    return jpegs + pngs


def models() -> list[bytes]:
    """The small models that the ONNX tests leave in the target folder, if they have been run."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target"))
    paths = target.glob("*/model-cases/*/*/model.onnx")
    return [path.read_bytes() for path in paths if path.stat().st_size <= MAX_INPUT_BYTES]


if __name__ == "__main__":
    for target in (arrays, tables, images, models):
        folder = Path(__file__).parent / "corpus" / target.__name__
        folder.mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(target()):
            (folder / f"seed-{index}").write_bytes(data)
