"""Finds the faults that an image model's tests miss, and generates tests that catch them.

    report = mutaug.augment(model, dataset, out="run")
    mutaug.review("run", reject=[image.file for image in report.images if looks_wrong(image)])
    assert mutaug.verify("run", next_model)

This runs the `mutaug` program. Each further keyword is one of its flags, with `_` for `-`.
"""

from ._program import MutaugError, program
from ._program import PathLike as PathLike
from ._program import Setting as Setting
from ._research import Judgement, KillMatrix, Mutant, judge, kill_matrix, targeted_mutants
from ._results import Augmented, Check, NewImage, Report, Score
from ._runs import augment, check, review, score
from ._verify import Verdict, verify

__all__ = [
    "Augmented",
    "Check",
    "Judgement",
    "KillMatrix",
    "Mutant",
    "MutaugError",
    "NewImage",
    "Report",
    "Score",
    "Verdict",
    "augment",
    "check",
    "judge",
    "kill_matrix",
    "program",
    "review",
    "score",
    "targeted_mutants",
    "verify",
]
