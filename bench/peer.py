"""Measures quality against bytes a token beside llama.cpp, for the top of docs/quality.md.

    python bench/peer.py DATA [--only SETTING ...] [--llama-cpp DIR] [--work build/quality]

DATA holds text/wikitext2-valid.txt and text/wikitext2-test.txt. Each result is kept in the work
folder as it arrives, so a run resumes; delete the folder to measure afresh. The figures go to
docs/data/peer.csv, where the settings that --only leaves out keep their rows.
"""

import argparse
import shutil
from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import _peer_page as page
import numpy as np
import torch
from _llama_cpp import UNQUANTISED, LlamaCpp
from _quality_figures import MODEL
from _results import Results
from torch.func import functional_call

from fiberloom.api.build import resolve_build
from fiberloom.api.sparsify import sparsify
from fiberloom.api.sparsity import Options, model_build
from fiberloom.api.tune import DEFAULT_WINDOWS, tune
from fiberloom.base.files import make_folder
from fiberloom.llm.batch import caches
from fiberloom.llm.checkpoint import Checkpoint
from fiberloom.llm.matrices import with_head
from fiberloom.llm.perplexity import perplexity
from fiberloom.llm.text import POOL_TOKENS, read_windows, spread

ROOT = Path(__file__).parents[1]
INSTALL = "micromamba create -p {} -c conda-forge 'llama.cpp={}=cpu*'"
WINDOWS, WINDOW_TOKENS = 4, 512
CONTEXT_TOKENS = 128
"""The tokens before the decode step that the RTL counts."""
CONVERSION_TOLERANCE = 0.002


class Bench:
    """Our settings are ``N:M``, ``tuned DENSITY``, ``ladder BITS`` and ``rank BITS``."""

    def __init__(self, data: Path, work: Path, llama_cpp: Path) -> None:
        self.work, self.prefix, self.checkpoint = work, llama_cpp, Checkpoint(MODEL)
        self.valid = data / "text" / "wikitext2-valid.txt"
        files = data / "text" / "wikitext2-test.txt", Path(shutil.__file__)
        self.texts = dict(zip(page.TEXTS, files, strict=True))

    @cached_property
    def model(self) -> Any:
        return self.checkpoint.load()

    @cached_property
    def peer(self) -> LlamaCpp:
        pool = read_windows(self.checkpoint, self.valid, 1, WINDOW_TOKENS, most=POOL_TOKENS)
        work, calibration = self.work / "llama.cpp", spread(pool, DEFAULT_WINDOWS)
        return LlamaCpp(self.prefix, work, self.model, self.checkpoint.tokenizer, calibration)

    def their_scores(self, setting: str) -> dict[str, Any]:
        """Of llama.cpp's weights in the float model."""
        weights = self.peer.weights(setting)
        scores = {text: self._scores(text, weights) for text in self.texts}
        return {**scores, "bytes": self.peer.step_bytes(setting)}

    def dense_perplexity(self, text: str) -> float:
        return perplexity(np.stack([*map(_losses, self._dense(text), self._windows(text))]))

    def cross_check(self, setting: str) -> dict[str, float]:
        """Half a window's perplexity by llama.cpp and in PyTorch, where F16 is the model itself."""
        window, exact = self._windows(page.TEXTS[0])[0], setting == UNQUANTISED
        losses = _losses(self._predict(window, {} if exact else self.peer.weights(setting)), window)
        here = perplexity(losses[WINDOW_TOKENS // 2 :])
        there = self.peer.own_perplexity(setting, window)
        if exact and abs(there / here - 1) > CONVERSION_TOLERANCE:
            raise SystemExit(f"the GGUF is not the model: its perplexity is {there}, not {here}")
        return {"llama.cpp": there, "PyTorch": here}

    def our_scores(self, text: str, setting: str) -> dict[str, float | None]:
        """What ``evaluate`` gives, but that the dense model runs once for all the settings."""
        self._dense(text)
        with sparsify(self.model, **self._options(setting)) as sparse:
            return {**self._scores(text, {}), "bits": sparse.bits}

    @torch.no_grad()
    def counted_step(self, setting: str) -> dict[str, float]:
        """What the RTL counts in one decode step, and that step's ``bits``."""
        ids = self._windows(page.TEXTS[0])[:1, : CONTEXT_TOKENS + 1]
        past = caches(self.model(input_ids=ids[:, :-1], use_cache=True, logits_to_keep=1))
        with sparsify(self.model, backend="rtl", **self._options(setting)) as sparse:
            self.model(input_ids=ids[:, -1:], use_cache=True, **past)
            assert sparse.bits is not None
            counted = sparse.counters
            return {"bytes": counted.bytes_read, "cycles": counted.cycles, "bits": sparse.bits}

    def _scores(self, text: str, weights: dict[str, torch.Tensor]) -> dict[str, float]:
        losses, divergences = [], []
        for window, dense in zip(self._windows(text), self._dense(text), strict=True):
            guess = self._predict(window, weights)
            losses.append(_losses(guess, window))
            divergences.append((dense.exp() * (dense - guess)).sum(-1).mean().item())
        return {"perplexity": perplexity(np.stack(losses)), "kl": float(np.mean(divergences))}

    def _options(self, setting: str) -> Options:
        kind, _, amount = setting.partition(" ")
        if not amount:
            return {"keep": kind, "build": model_build(kind)}
        graded = kind != "tuned"
        recipe = self.work / (f"recipe-{kind}-{amount}.json" if graded else f"recipe-{amount}.json")
        if not recipe.exists():
            goal = (
                {"bits": float(amount), "grade_by": kind} if graded else {"density": float(amount)}
            )
            tune(MODEL, text=self.valid, out=recipe, **goal)
        build = resolve_build(preset="graded" if graded else None, recipe=recipe)
        return {"recipe": recipe, "build": build}

    @cache  # noqa: B019
    def _windows(self, text: str) -> torch.Tensor:
        return read_windows(self.checkpoint, self.texts[text], WINDOWS, WINDOW_TOKENS)

    @cache  # noqa: B019
    def _dense(self, text: str) -> list[torch.Tensor]:
        return [self._predict(window, {}) for window in self._windows(text)]

    @torch.no_grad()
    def _predict(self, window: torch.Tensor, weights: dict[str, torch.Tensor]) -> torch.Tensor:
        """The log-probabilities of each token but the first, with ``weights`` in the model."""
        output = functional_call(self.model, weights, window[None], {"use_cache": False})
        return output.logits[0, :-1].log_softmax(-1)


def _losses(predictions: torch.Tensor, window: torch.Tensor) -> np.ndarray:
    return -predictions.gather(1, window[1:, None])[:, 0].numpy()


def our_points(bench: Bench, results: Results, settings: list[str]) -> Iterator[page.Point]:
    """The step's planes and scales are replaced by their mean over the text."""
    scores = {t: results.measure(t, settings, partial(bench.our_scores, t)) for t in page.TEXTS}
    steps = results.measure("step", settings, bench.counted_step)
    weights = sum(matrix.size for matrix in with_head(bench.checkpoint.outline).values())
    for text, setting in product(page.TEXTS, settings):
        found, step = scores[text][setting], steps[setting]
        read = step["bytes"] + (found["bits"] - step["bits"]) * weights / 8
        yield page.Point(text, setting, read / 1e6, found["perplexity"], found["kl"])


def their_points(bench: Bench, results: Results, settings: list[str]) -> Iterator[page.Point]:
    found = results.measure("llama.cpp", settings, bench.their_scores)
    for text, setting in product(page.TEXTS, settings):
        yield page.Point(text, setting, found[setting]["bytes"] / 1e6, **found[setting][text])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add, settings = parser.add_argument, (*page.OURS, *page.THEIRS)
    add("data", type=Path, nargs="?", metavar="DATA")
    only = ", ".join(map(repr, settings))
    add("--only", nargs="+", choices=settings, default=settings, metavar="SETTING", help=only)
    add("--llama-cpp", type=Path, default=ROOT / ".tools" / "llama.cpp", metavar="DIR")
    add("--work", type=Path, default=Path("build/quality"), metavar="DIR")
    args = parser.parse_args()
    if args.data is None:
        return print("bench/peer.py: skipped, because it needs a data folder; see --help")
    ours, theirs = ([s for s in side if s in args.only] for side in (page.OURS, page.THEIRS))
    if theirs and not any(args.llama_cpp.glob(f"conda-meta/llama.cpp-{page.BUILD}-*.json")):
        remedy, theirs = INSTALL.format(args.llama_cpp, page.BUILD), []
        print(f"bench/peer.py: llama.cpp's rows stay as they are. Get it with\n  {remedy}")
    bench = Bench(args.data, make_folder(args.work), args.llama_cpp)
    results = Results(args.work / "peer-2.json")
    dense = results.measure("dense", page.TEXTS, bench.dense_perplexity)
    points = [page.Point(text, page.DENSE, None, dense[text], None) for text in page.TEXTS]
    points += [*our_points(bench, results, ours), *their_points(bench, results, theirs)]
    if theirs:
        page.write_checks(results.measure("cross-check", page.CROSS_CHECKED, bench.cross_check))
    page.write(points)


if __name__ == "__main__":
    main()
