"""A release check: `pytest` fails if the next version of a model loses accuracy.

    RUN=run NEXT_MODEL=next.onnx pytest test_release.py

RUN is the folder that `mutaug augment` wrote for the present model. In the place of the path, `verify` also takes a
torch module, or a function that runs your whole pipeline on a batch of images.
"""

import os

import mutaug

RUN = os.environ.get("RUN", "run")
NEXT_MODEL = os.environ.get("NEXT_MODEL", "next.onnx")


def test_the_next_model_keeps_its_accuracy() -> None:
    verdict = mutaug.verify(RUN, NEXT_MODEL)
    # An undecided verdict has not passed either. pytest then prints the loss, and its cause or the step to take.
    assert verdict.passed, verdict.summary
