"""Writes small valid inputs for each target into corpus/. Needs numpy and pillow."""

import gzip
import io
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image


def npy(array: Any) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def encoded(image: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


def case(switches: int, *files: bytes) -> bytes:
    return bytes([switches]) + b"@@@@".join(files)


def arrays() -> list[bytes]:
    x, y = np.arange(24, dtype="u1").reshape(2, 2, 2, 3) * 11, np.array([1, 0])
    stacks = [x, x.reshape(2, 12), np.asfortranarray(x.reshape(2, 3, 2, 2) / 255, "f4"), (x / 255 - 0.5) * 4]
    labels = [y, np.eye(2, dtype="f2"), np.array(["ant", "ox"])]
    idx = struct.pack(">4I", 0x803, 2, 3, 4) + x.tobytes(), struct.pack(">2I", 0x801, 2) + b"\1\0"
    pairs = [(npy(stack), npy(label)) for stack in stacks for label in labels]
    return [
        *(case(64, *pair) for pair in pairs),
        *(case(67, *pair, npy(labels[2]), npy(y)) for pair in pairs),
        case(1, *idx),
        case(1, *map(gzip.compress, idx)),
        case(2, bytes(3073)),
    ]


def tables() -> list[bytes]:
    names, pixels = b",".join(b"%dx%d" % (at // 3 + 1, at % 3 + 1) for at in range(9)), b"0,9,200,3,4,50,6,70,0"
    return [
        case(0, b"Title\npath,label,note\na.png,1,x\n\nb.png,0,\n"),
        case(4, b'sep=;\r\na.png;-0,5\r\n"C:\\x\\b.png";2\r\n'),
        case(0, "id\tclass\na\tox\nb\tant\n".encode("utf-16"), b"ant\nn01 bee\nox\n"),
        case(1, b'{"path": "a.png", "label": 1}\n{"path": "b.png", "label": "0", "more": [1]}\n'),
        case(2, b"file_name,label\na.png,c2\nb.png,c10\n"),
        case(3, b"a.png 1\nb.png 0\n"),
        case(0, b"label,%b\n1,%b\n" % (names, pixels)),
        case(0, b"1,%b\n2,%b\n" % (pixels, pixels)),
    ]


def images() -> list[bytes]:
    picture = Image.linear_gradient("L").resize((9, 9))
    jpegs = [encoded(picture.convert(mode), "jpeg") for mode in ("L", "RGB", "CMYK")]
    return jpegs + [encoded(picture.convert(mode), "png") for mode in ("LA", "P", "RGBA", "I;16")]


def models() -> list[bytes]:
    """The small models that the ONNX tests leave in the target folder, if they have been run."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target"))
    return [path.read_bytes() for path in target.glob("*/model-cases/*/*/model.onnx") if path.stat().st_size <= 4096]


if __name__ == "__main__":
    for target in (arrays, tables, images, models):
        folder = Path(__file__).parent / "corpus" / target.__name__
        folder.mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(target()):
            (folder / f"seed-{index}").write_bytes(data)
