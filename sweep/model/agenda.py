"""The measurements of a model's grid, in the order in which they depend on each other."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...api.estimate import DEFAULT_MHZ
from ...api.extras import require_extra
from ...base.cache import digest_of
from ...base.errors import InputError
from ...base.files import read_text, write_text
from ..agenda import Agenda, Means
from ..grid import Grid
from ..measure import FAILED, OK, Task
from ..points import Point
from ..runners import Local
from .tasks import Costing, Decoding, Scoring, Tuning
from .workload import ModelWork, Scene


class ModelAgenda(Agenda):
    """A recipe that the sweep tunes has no other task until it is tuned."""

    def __init__(self, grid: Grid, work: ModelWork, folder: Path) -> None:
        super().__init__(grid, grid.points)
        self.work, self._folder = work, folder
        self.recipe_files = {name: each.file for name, each in work.recipes.items() if each.file}
        self._model = {"model": work.shapes.name, "model_sha256": _model_digest(work)}
        self._digests = {path: digest_of([read_text(path)]) for path in filter(None, work.files)}

    def tuning(self, recipe: str) -> Tuning | None:
        bits = self.work.recipes[recipe].bits
        return (
            Tuning(**self._model | self._text(self.work.calibration), bits=bits) if bits else None
        )

    def scoring(self, point: Point) -> Scoring | None:
        work, recipe = self.work, self._recipe(point)
        if not (work.text and recipe and point.recipe):
            return None
        recipe["config"] = replace(work.needs[point.recipe], act_bits=point.config.act_bits)
        recipe |= self._text(work.text)
        return Scoring(**recipe, windows=work.windows, window_tokens=work.window_tokens)

    def costing(self, point: Point, scene: Scene) -> Costing | None:
        if not (recipe := self._recipe(point)):
            return None
        return Costing(
            **recipe,
            memory="reference" if scene.bandwidth else scene.memory,
            bandwidth=scene.bandwidth,
            latency=self.grid.latency_of(scene.memory),
            mhz=self.clock(point, scene) if scene.bandwidth else DEFAULT_MHZ,
            context=scene.context,
        )

    def decoding(self, point: Point, scene: Scene) -> Decoding | None:
        if self.work.backend != "rtl" or not (recipe := self._recipe(point)):
            return None
        return Decoding(
            **recipe | self._text(self.work.text), memory=scene.memory, context=scene.context
        )

    def clock(self, point: Point, scene: Scene) -> float:
        return self.work.clock(scene, self.fmax(point))

    def carry_out(self, means: Means) -> None:
        """One model is in memory at a time. A bandwidth's estimates wait for the clock."""
        alone, local = (replace(means, runner=Local(jobs)) for jobs in (1, means.jobs))
        tunings = {name: task for name in self.work.recipes if (task := self.tuning(name))}
        self._measure({task: name for name, task in tunings.items()}, alone, "recipes to tune")
        self._require_one("tuned", tunings.values())
        for name, task in tunings.items():
            if (outcome := self.outcome(task))["status"] == OK:
                self._keep_recipe(name, outcome["recipe"])
        scorings = {task: str(each.recipe) for each in self.points if (task := self.scoring(each))}
        self._measure(scorings, alone, "perplexities")
        self._require_one("scored", scorings)
        scenes = self.work.scenes
        early, late = ([s for s in scenes if bool(s.bandwidth) == waits] for waits in (False, True))
        self._measure(self._named(self.costing, early), local, "estimates")
        self._measure(self._synthesis_tasks(), means, "syntheses")
        self._measure(self._named(self.costing, late), local, "estimates")
        self._measure(self._named(self.decoding, scenes), alone, "runs on the RTL")

    def _named(
        self, make: Callable[[Point, Scene], Task | None], scenes: Iterable[Scene]
    ) -> dict[Task, str]:
        pairs = ((point, scene) for scene in scenes for point in self.points_on(scene.memory))
        return {task: f"{self.names[p]}; {scene}" for p, scene in pairs if (task := make(p, scene))}

    def _require_one(self, done: str, tasks: Iterable[Task]) -> None:
        """A text or a model that serves no recipe should not wait for hours of routes to show."""
        outcomes = [self.outcome(task) for task in tasks]
        if outcomes and all(outcome["status"] == FAILED for outcome in outcomes):
            raise InputError(f"no recipe could be {done}: {outcomes[0]['message']}")

    def _keep_recipe(self, name: str, text: str) -> None:
        """Its digest is in its name, so it replaces no recipe that an earlier report names."""
        digest = digest_of([text])
        path = (self._folder / f"{name.replace(' ', '-')}-{digest[:8]}.json").absolute()
        write_text(path, text)
        self.recipe_files[name], self._digests[path] = path, digest

    def _text(self, path: Path | None) -> dict[str, Any]:
        assert path is not None
        return {"text": str(path), "text_sha256": self._digests[path]}

    def _recipe(self, point: Point) -> dict[str, Any] | None:
        assert point.recipe is not None
        keep, file = self.work.recipes[point.recipe].keep, self.recipe_files.get(point.recipe)
        if not (keep or file):
            return None
        recipe = {"recipe": file and str(file), "recipe_sha256": file and self._digests[file]}
        return {**self._model, **recipe, "config": point.config, "keep": keep}


def _model_digest(work: ModelWork) -> str:
    """Of the settings and, if they are read, the weights. The hub names a folder by its commit."""
    name, parts = work.shapes.name, [json.dumps(work.shapes.settings, sort_keys=True)]
    if work.text or work.calibration:
        require_extra("llm")
        if os.path.isfile(name):
            raise InputError(f"{name} has no weights to run on a text: give the model's folder")
        from ...llm.model_files import model_files

        files = sorted(model_files(name))
        parts += map(_sha256, files) if os.path.isdir(name) else [p.parent.name for p in files[:1]]
    return digest_of(parts)


def _sha256(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
