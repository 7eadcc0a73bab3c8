"""Writes small valid inputs for each target into corpus/. Needs numpy, pillow and pyarrow."""

import gzip
import io
import os
import struct
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

# An input is one byte of switches, followed by files with dividers between them. See src/lib.rs.
DIVIDER = b"@@@@"
REGRESSION = 1 << 2
NORMALISATION = 1 << 6
CODE_PAGE = 1 << 7
# The lowest two bits select one of the target's FILE_NAMES.
NPY, IDX, CIFAR, NPZ = range(4)
CSV, JSON_LINES, METADATA_CSV, TEXT = range(4)
PARQUET, _, TAR, GZIPPED_TAR = range(4)
LINES, TABLE, JSON, YAML = range(4)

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
        case(JSON_LINES, b'[{"file": "a.png", "label": 1}, {"file": "b.png", "label": 2}]', b"1 ant\n2 ox\n"),
        case(CSV, b"path,ant,ox,split\na.png,1,0,test\nb.png,0,1,train\n"),
        case(CSV | CODE_PAGE, "path,label\na.png,кит\nb.png,лев\n".encode("cp1251")),
        case(CSV, b"label,%b\n1,%b\n" % (names, pixels)),
        case(CSV, b"1,%b\n2,%b\n" % (pixels, pixels)),
    ]


def archives() -> list[bytes]:
    png = encoded(Image.new("L", (1, 1)), "png")
    cases = []
    for labels in ([0, 1], ["ant", "ox"]):
        for compression in ("none", "snappy"):
            table = pa.table({"image": [{"bytes": png, "path": "a.png"}] * 2, "label": labels})
            buffer = io.BytesIO()
            pq.write_table(table, buffer, compression=compression, store_schema=False, write_statistics=False)
            cases.append(case(PARQUET, buffer.getvalue()))
    for name, label in (("a.cls", b"1"), ("a.json", b'{"label": "ox"}')):
        # Without the padding that tarfile adds at the end, an archive fits the limit.
        tar = b""
        for member, contents in (("a.png", png), (name, label)):
            header = tarfile.TarInfo(member)
            header.size = len(contents)
            tar += header.tobuf() + contents.ljust(tarfile.BLOCKSIZE, b"\0")
        cases += [case(TAR, tar), case(GZIPPED_TAR, gzip.compress(tar))]
    return cases


def classes() -> list[bytes]:
    return [
        case(LINES, b"0: ant\n1: ox\n"),
        case(LINES, b"n01,ant\nn02,ox\n"),
        case(LINES, b"{0: 'ant', 1: 'ox'}"),
        case(TABLE, b"id,name\n1,ant\n2,ox\n"),
        case(JSON, b'{"id2label": {"0": "ant", "1": ["n02", "ox"]}}'),
        case(JSON, b'{"categories": [{"id": 0, "name": "ant"}]}'),
        case(YAML, b"names:\n  0: &a ant\n  1: *a\n"),
    ]


def predictions() -> list[bytes]:
    return [
        npy(np.eye(2, dtype="f4")),
        npy(np.array(["ox", "ant"])),
        b"file,ant,ox\nb.png,0.1,0.9\na.png,0.8,0.2\n",
        b"index;prediction\n0;ox\n1;ant\n",
        b'file,scores\na.png,"[0.5, 0.1]"\nb.png,"[0, 1]"\n',
        b'{"a.png": [1, 0], "b.png": [0, 1]}',
        b'{"file": "a.png", "label": "ant"}\n{"file": "b.png", "label": 1}\n',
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
    for target in (arrays, tables, archives, classes, predictions, images, models):
        folder = Path(__file__).parent / "corpus" / target.__name__
        folder.mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(target()):
            (folder / f"seed-{index}").write_bytes(data)
