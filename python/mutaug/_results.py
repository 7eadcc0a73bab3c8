"""What the functions return."""

import html
import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

# The most realistic faults come first, as in report.html.
_FAMILIES = ("pre_training", "post_training", "release")


@dataclass(frozen=True)
class Score:
    """The share of unseen faults that the tests catch, with its controls. All are fractions."""

    before: float | None
    after: float | None
    """With the new images."""
    random: float | None
    """With as many random changes instead."""
    boundary: float | None
    """With as many borderline images, made without looking at any fault."""
    placebos: int
    placebos_killed: int
    """The faultless copies of the model that new images took for faulty."""


@dataclass(frozen=True)
class NewImage:
    """One generated image."""

    file: str
    """The name that `review` takes."""
    path: Path | None
    """None if the run folder was not kept."""
    label: float | list[int]
    """The class index, the regression target, or the class indices of a multi-label image."""
    class_name: str | None
    seed: int
    """The position of the test that it was made from."""
    change: str
    """How it differs from that test, in words."""
    purpose: str
    """`kill`, `graded`, `real`, or `kept` from an earlier model."""
    approved: bool = False
    """Whether a review has confirmed its label."""
    needs_look: bool = True
    """Whether it asks for that."""


class Report(dict[str, Any]):
    """The contents of report.json, with the main results as typed properties. A notebook shows report.html."""

    folder: Path | None = None
    """The run folder, if it was kept."""
    _page: str = ""

    @classmethod
    def read(cls, run: str | Path) -> "Report":
        """The report of a finished run."""
        folder = Path(run).absolute()
        if not (folder / "report.json").is_file():
            raise FileNotFoundError(f"{run} has no report.json; give the folder that `augment` got as `out`")
        report = cls(json.loads((folder / "report.json").read_text(encoding="utf-8")))
        report.folder = folder
        return report

    def detached(self) -> "Report":
        """The same report, for use after its folder is gone."""
        report = Report(self)
        report._page = self._read_page()
        return report

    @property
    def accuracy(self) -> float:
        """The model's, on the original tests."""
        return float(self["model"]["accuracy"])

    @property
    def scores(self) -> dict[str, Score]:
        """For each family of faults that the run used."""
        return scores_in(self["scores"])

    @property
    def score(self) -> Score:
        """That of the most realistic family."""
        return next(iter(self.scores.values()))

    @property
    def images(self) -> list[NewImage]:
        """In their order in the enlarged set."""
        names = {item["index"]: item["name"] for item in self["classes"]}
        return [
            NewImage(
                file=image["file"],
                path=self.folder / "generated" / image["file"] if self.folder else None,
                label=image["label"],
                class_name=None if isinstance(image["label"], list) else names.get(image["label"]),
                seed=image["seed"],
                change=image.get("change") or image["recipe"],
                purpose=image.get("purpose", "kill"),
                approved=image.get("approved", False),
                needs_look=image.get("needs_look", True),
            )
            for image in self["images"]
        ]

    @property
    def tests(self) -> Path | None:
        """The enlarged set, if the run folder was kept."""
        return self.folder / self["tests"]["path"] if self.folder else None

    def _read_page(self) -> str:
        if not self.folder:
            return self._page
        # Inside a notebook, the page cannot tell where its run is.
        page = (self.folder / "report.html").read_text(encoding="utf-8").replace('quiet where"', 'where" hidden')
        for place in ("", "/config.toml"):
            path = html.escape(shlex.quote(f"{self.folder}{place}"))
            page = page.replace(f'<span data-path="{place}">.{place}</span>', path)
        return page

    def _repr_html_(self) -> str:
        # The sandbox keeps the page's styles and keys apart from the notebook's.
        return (
            f'<iframe title="mutaug report" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:45rem;border:0" srcdoc="{html.escape(self._read_page())}"></iframe>'
        )


def scores_in(scores: dict[str, Any]) -> dict[str, Score]:
    return {family: _score_of(family, scores[family]) for family in _FAMILIES if scores.get(family)}


def _score_of(family: str, scores: dict[str, Any]) -> Score:
    judged = "" if family == "pre_training" else "held_out_"
    return Score(
        before=scores[f"{judged}before"],
        after=scores[f"{judged}after"],
        random=scores["random_after"],
        boundary=scores["boundary_after"],
        placebos=scores["placebos"],
        placebos_killed=scores["placebos_killed"],
    )


@dataclass(frozen=True)
class Augmented:
    """The enlarged set, in the shape and type of the arrays given, and the contents of report.json."""

    x: NDArray[Any]
    y: NDArray[Any]
    report: dict[str, Any]

    @property
    def new_x(self) -> NDArray[Any]:
        """Only the generated images, which follow the originals."""
        return self.x[self.report["tests"]["original"] :]

    @property
    def new_y(self) -> NDArray[Any]:
        """Their labels."""
        return self.y[self.report["tests"]["original"] :]

    @property
    def score(self) -> Score:
        """As in `Report`."""
        return self._typed().score

    @property
    def images(self) -> list[NewImage]:
        """As in `Report`."""
        return self._typed().images

    def _typed(self) -> Report:
        return self.report if isinstance(self.report, Report) else Report(self.report)

    def _repr_html_(self) -> str:
        return self._typed()._repr_html_()


@dataclass(frozen=True, repr=False)
class Check:
    """What mutaug makes of a model and its tests."""

    report: dict[str, Any]
    """What `mutaug check --json` prints."""

    @property
    def accuracy(self) -> float:
        return float(self.report["model"]["accuracy"])

    @property
    def class_names(self) -> list[str]:
        """In the order of the model's outputs; empty if the set has no names."""
        return list(self.report["class_names"])

    @property
    def preprocessing(self) -> str:
        return str(self.report["preprocessing"])

    @property
    def advice(self) -> str | None:
        """Other preprocessing under which the model does clearly better, if there is any."""
        advice: str | None = self.report["advice"]
        return advice

    def __repr__(self) -> str:
        lines = [f"The model is right on {self.accuracy:.1%} of {self.report['tests']} tests."]
        lines.append(f"Preprocessing: {self.preprocessing}")
        return "\n".join([*lines, self.advice] if self.advice else lines)
