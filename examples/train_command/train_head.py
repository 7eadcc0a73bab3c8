"""Trains a linear head on the features of a frozen backbone, and returns just that head.

    mutaug augment ... --train train --retrain head --train-command "python3 train_head.py"

docs/training.md describes the job file.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

DESCRIPTION = {"format_version": 1, "input": "features", "honours": ["data", "learning_rate", "batch_size", "epochs"]}


def main(argument: str) -> None:
    if argument == "--describe":
        print(json.dumps(DESCRIPTION))
        return
    job = json.loads(Path(argument).read_text(encoding="utf-8"))
    recipe = job["recipe"]
    torch.manual_seed(job["seed"])
    torch.set_num_threads(job["threads"])
    x = torch.from_numpy(np.load(job["features"]))
    y = torch.from_numpy(np.load(job["labels"])).long()
    head = nn.Linear(x.shape[1], job["classes"])
    optimiser = torch.optim.Adam(head.parameters(), lr=recipe["learning_rate"])
    for _ in range(recipe["epochs"]):
        for batch in torch.randperm(len(y)).split(recipe["batch_size"]):
            optimiser.zero_grad()
            nn.functional.cross_entropy(head(x[batch]), y[batch]).backward()
            optimiser.step()
    torch.onnx.export(head.eval(), (x[:1],), job["output"])


if __name__ == "__main__":
    main(sys.argv[1])
