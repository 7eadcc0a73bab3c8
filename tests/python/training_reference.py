"""Reads training cases as JSON from a file, and prints the weights that PyTorch reaches for each."""

import json
import sys
from pathlib import Path

import torch

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "train_command"))
import train_pytorch  # noqa: E402


def tensors(model):
    """In the order of the constants of mutaug's graph."""
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]


def trained(case):
    x = train_pytorch.preprocess(case, torch.tensor(case["pixels"], dtype=torch.uint8))
    model = train_pytorch.build(case, x[:1])
    for tensor, values in zip(tensors(model), case["weights"], strict=True):
        tensor.copy_(torch.tensor(values).reshape(tensor.shape))
    train_pytorch.train(case, model, x, torch.tensor(case["labels"]))
    return torch.cat([tensor.flatten() for tensor in tensors(model)]).tolist()


torch.set_num_threads(1)
print(json.dumps([trained(case) for case in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))]))
