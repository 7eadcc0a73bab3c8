"""What `--model-config` feeds a model, against Hugging Face's own image processors."""

import json
import subprocess

import mutaug
import numpy as np
import onnx
import pytest
import transformers
from onnx import parser
from PIL import Image

KINDS = [
    *["Beit", "Bit", "ChineseCLIP", "CLIP", "ConvNext", "DeiT", "DINOv3ViT", "EfficientNet", "Levit"],
    *["MobileNetV1", "MobileNetV2", "MobileViT", "PoolFormer", "Pvt", "Segformer", "Siglip", "ViT"],
]
KEYS = {
    "defaults": {},
    "sizes": {"size": 40, "crop_size": 32},
    "shorter_side": {"size": 40, "crop_size": 32, "default_to_square": False},
    "keys_of_other_kinds": {"size": 48, "crop_size": 36, "crop_pct": 0.8, "rescale_offset": True, "include_top": True},
    "switches": {"size": 40, "crop_size": 32, "do_center_crop": True, "do_normalize": False, "resample": 2},
}
# Its outputs are its input.
ECHO = '<ir_version: 8, opset_import: ["": 17]> echo (float[1, 3, h, w] x) => (float[1, n] y) { y = Flatten (x) }'


def check(folder, config):
    """A model that echoes has no skill, but its outputs are saved before `check` says so."""
    coarse = np.random.default_rng(0).integers(40, 216, (50, 71, 3), np.uint8)
    image = Image.fromarray(coarse).resize((427, 301), Image.Resampling.BILINEAR)
    np.savez(folder / "tests.npz", x=np.array(image)[None], y=[0])
    onnx.save(parser.parse_model(ECHO), folder / "echo.onnx")
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    flags = "--model echo.onnx --tests tests.npz --model-config . --save-outputs fed.npy --device cpu"
    return image, subprocess.run(
        [mutaug.program(), "check", *flags.split()], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_known_processor_gives_the_same_input(kind, keys, tmp_path):
    name = f"{kind}ImageProcessor"
    # MobileViT's default crop is larger than its default size.
    sizes = {"size": 288} if kind == "MobileViT" else {}
    image, done = check(tmp_path, {"image_processor_type": name} | sizes | KEYS[keys])
    assert (tmp_path / "fed.npy").exists(), done.stderr

    with_pillow = getattr(transformers, f"{name}Pil", None)
    processor = (with_pillow or getattr(transformers, name)).from_pretrained(tmp_path)
    expected = processor(image, return_tensors="pt")["pixel_values"].numpy().reshape(1, -1)
    # A processor that only torchvision runs does not round to whole grey levels.
    np.testing.assert_allclose(np.load(tmp_path / "fed.npy"), expected, atol=1e-4 if with_pillow else 0.02)


@pytest.mark.parametrize("name", ["PPLCNetImageProcessor", "PerceiverImageProcessor", "Siglip2ImageProcessor"])
def test_another_processor_is_refused_with_the_flags_to_give(name, tmp_path):
    _, done = check(tmp_path, {"image_processor_type": name, "size": 32})
    assert done.returncode == 2
    assert all(words in done.stderr for words in ["preprocessor_config.json", name, "--resize", "--bgr"])


@pytest.mark.parametrize("model_type", ["vit", "resnet", "swin", "dinov2", "mobilenet_v2", "pvt_v2", "data2vec-vision"])
def test_a_file_that_names_no_processor_goes_by_the_models_type(model_type, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    image, done = check(tmp_path, {"do_resize": True, "size": 40, "crop_size": 32})
    assert (tmp_path / "fed.npy").exists(), done.stderr
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")
    expected = processor(image, return_tensors="np")["pixel_values"].reshape(1, -1)
    np.testing.assert_allclose(np.load(tmp_path / "fed.npy"), expected, atol=1e-4)
