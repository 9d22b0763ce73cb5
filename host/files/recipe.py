"""Recipes: a plan for every matrix of one model, as JSON that people can read and edit.

The choices come first, one matrix a line. The long vectors follow. Version 2 adds graded weights,
and a recipe without them is written as version 1.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...base.files import StrPath, read_text
from ...base.json_text import lower_keys, parse_json
from ...base.keys import plain_number
from ...base.versions import check_version
from ...golden.methods.grades import Grades, Levels, Part
from ...golden.methods.plan import HEAD, AbsoluteShare, Method, Plan, Rule, parse_rule
from ...golden.methods.pricing import check_graded_keep
from ...spec.config import Config
from ...spec.config_file import parse_settings
from ...spec.graded import PLANES, Fixed, Ranks
from ...spec.keep import Share, TopN

FORMAT, VERSION = "fiberloom-recipe", 2

_KINDS = {dict: "an object", list: "a list", str: "a string", float: "a number"}
_KINDS[bool] = "true or false"
_KEYS = (
    "format",
    "version",
    "model",
    "fingerprint",
    "density",
    "bits",
    "build",
    "matrices",
    "vectors",
)
_NOTES = ("comment", "comments", "note", "notes", "description")
_VECTOR_KEYS = ("order", "factor", "shift", "output_scale", "output_bias", "trained_keep")
_MATRIX_KEYS = ("shape", "keep", "decode_keep", "method", "sensitivity")
_GRADED_KEYS = ("shape", "keep", "keep_level", "method", "whole_first", "parts")
_GRADED_VECTOR_KEYS = (*_VECTOR_KEYS, "row_scale", "common_row")
_GRADING_KEYS = ("levels", "counts", "fixed")
_SHIFTS = (None, "s-pts", "s-pts-mean")


@dataclass(frozen=True, eq=False)
class Entry:
    shape: tuple[int, int]
    """``[out, in]``."""
    plan: Plan
    sensitivity: float = 0.0
    """For the reader: the tuner's estimate of the KL divergence at half density."""
    trained_keep: Rule | None = None
    """The rule that ``ls`` was trained for. A file whose ``keep`` was edited loses its ``ls``."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Recipe:
    model: str
    fingerprint: str | None
    """Of the weights that it was tuned on. With none, any model of the same shape may use it."""
    build: Mapping[str, Any]
    """The build settings that it needs, named as in a config file."""
    matrices: Mapping[str, Entry]

    @property
    def density(self) -> float:
        """Of the decoder, in prefill. A threshold counts as dense, and grades as calibrated."""
        entries = [entry for name, entry in self.matrices.items() if name != HEAD]
        shares = [
            each.plan.density(
                each.shape, False, each.plan.grades.density if each.plan.grades else 1
            )
            for each in entries
        ]
        return _mean(shares, entries)

    @property
    def bits(self) -> float | None:
        """Of graded weights: what a token but the first read for each weight in calibration."""
        entries = list(self.matrices.values())
        bits = [entry.plan.grades.bits for entry in entries if entry.plan.grades]
        return _mean(bits, entries) if bits else None

    def check_shapes(self, shapes: Mapping[str, tuple[int, int]]) -> None:
        """The LM head is checked only if ``shapes`` has it."""
        for name in (*shapes, *(name for name in self.matrices if name != HEAD)):
            ours = self.matrices[name].shape if name in self.matrices else "absent"
            if ours != (theirs := shapes.get(name, "absent")):
                raise InputError(
                    f"the recipe is for another model, {self.model}: {name} is {ours} there and "
                    f"{theirs} here; run `fiberloom tune` on this model"
                )

    def check_fingerprint(self, fingerprint: str) -> None:
        if self.fingerprint not in (None, fingerprint):
            raise InputError(
                f"the recipe is for another model, {self.model}, with the same shapes but other "
                'weights; run `fiberloom tune` on this one, or delete the recipe\'s "fingerprint" '
                "line to use it regardless"
            )

    def to_json(self) -> str:
        entries = self.matrices.items()
        document = {
            "format": json.dumps(FORMAT),
            "version": "1" if self.bits is None else "2",
            "model": json.dumps(self.model),
            "fingerprint": json.dumps(self.fingerprint),
            "density": str(self.density),
            **({} if self.bits is None else {"bits": f"{self.bits:.4f}"}),
            "build": json.dumps(dict(self.build)),
            "matrices": _lines({name: _choices(entry) for name, entry in entries}, 2),
            "vectors": _lines({name: _vectors(entry) for name, entry in entries}, 2),
        }
        return _lines(document, 1) + "\n"


def _mean(values: list[float], entries: list[Entry]) -> float:
    sizes = [entry.shape[0] * entry.shape[1] for entry in entries]
    return round(float(np.average(values, weights=sizes)), 9)


def is_recipe(document: Any) -> bool:
    named = lower_keys(document).get("format") if isinstance(document, dict) else None
    return isinstance(named, str) and named.strip().lower() == FORMAT


def read_recipe(path: StrPath) -> Recipe:
    text = read_text(path)
    try:
        document = lower_keys(parse_json(text, plain_number))
        if not is_recipe(document):
            raise InputError("not a recipe; `fiberloom tune` writes one")
        check_version(document.get("version"), VERSION)
        return _parse(document, graded=str(document["version"]) != "1")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a recipe, or a damaged one: {error}") from None


def _parse(document: dict[str, Any], graded: bool) -> Recipe:
    if misplaced := [key for key in document if key in _MATRIX_KEYS]:
        raise InputError(f'"{misplaced[0]}" belongs in each entry of "matrices"')
    _check_keys(document, _KEYS)
    build, matrices = _field(document, "build", dict), _field(document, "matrices", dict)
    Config(**parse_settings(build))
    vectors, entries = _field(document, "vectors", dict, {}), {}
    for name in matrices:
        try:
            choices, own = _field(matrices, name, dict), _field(vectors, name, dict, {})
            entries[name] = _entry(lower_keys(choices), lower_keys(own), graded)
            if "common_row" in lower_keys(own) and name != HEAD:
                raise InputError(f'only {HEAD} can have a "common_row"')
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if not entries.keys() - {HEAD}:
        raise InputError('"matrices" is empty')
    recipe = Recipe(
        model=_field(document, "model", str),
        fingerprint=_field(document, "fingerprint", str, "").strip().lower() or None,
        build=build,
        matrices=entries,
    )
    _check_unrecorded_edit(recipe, document.get("density"))
    return recipe


def _check_keys(table: dict[str, Any], known: tuple[str, ...]) -> None:
    """JSON has no comments, so a key that is named as a note is passed over."""
    if unknown := [key for key in table if key not in known and key.strip("_") not in _NOTES]:
        raise InputError(f"unknown key {unknown[0]!r}; choose from {', '.join(known)}")


def _check_unrecorded_edit(recipe: Recipe, stored_density: object) -> None:
    """Without ``trained_keep``, only the stored density shows that some ``keep`` was edited.

    ``tune`` gives every matrix ``ls``, so a matrix without it shows that the edit was completed.
    """
    entries = recipe.matrices.values()
    if (
        all(entry.plan.method.ls and entry.trained_keep is None for entry in entries)
        and isinstance(stored_density, int | float)
        and not recipe.density - 1e-8 < stored_density < recipe.density + 1e-8
    ):
        raise InputError(
            f'its "density" is {stored_density}, but its matrices give {recipe.density}, so a '
            '"keep" has changed since its `ls` was trained; take `ls` out of the "method" of each '
            'matrix that you edited, or delete the "density" line if there is none'
        )


def _entry(choices: dict[str, Any], vectors: dict[str, Any], graded: bool) -> Entry:
    _check_keys(choices, _GRADED_KEYS if graded else _MATRIX_KEYS)
    _check_keys(vectors, _GRADED_VECTOR_KEYS if graded else _VECTOR_KEYS)
    shape = _field(choices, "shape", list)
    if len(shape) != 2 or not all(type(size) is int and 0 < size < 1 << 31 for size in shape):
        raise InputError('"shape" must be [outputs, inputs]')
    method = Method.parse(_field(choices, "method", str, "act"))
    decode_keep = _field(choices, "decode_keep", str, "")
    keep, trained = (
        parse_rule(_field(choices, "keep", str)),
        _field(vectors, "trained_keep", str, ""),
    )
    trained_keep = parse_rule(trained) if trained else None
    if trained_keep not in (None, keep):
        method, trained_keep = replace(method, ls=False), None
    plan = Plan(
        keep=keep,
        decode_keep=parse_rule(decode_keep) if decode_keep else None,
        method=method,
    )
    plan = replace(plan, **{key: _vector(vectors, key, shape) for key in method.vectors})
    if graded:
        plan = _graded(plan, choices, vectors, shape)
    if abs(sensitivity := _field(choices, "sensitivity", float, 0.0)) > 1e300:
        raise InputError('"sensitivity" must be a finite number')
    return Entry((shape[0], shape[1]), plan, sensitivity, trained_keep)


def _graded(plan: Plan, choices: dict[str, Any], vectors: dict[str, Any], shape: list[int]) -> Plan:
    method, keep = plan.method, plan.keep
    check_graded_keep(keep)
    usual = Method(score=method.score, shift=method.shift, ls=method.ls, permute=method.permute)
    if method != usual or method.score not in ("act", "fisher") or method.shift not in _SHIFTS:
        raise InputError(f"graded weights take fisher, s-pts, ls and permute, not {method}")
    if method.ls and method.shift is None:
        raise InputError(f"with graded weights, ls needs s-pts too, which {method} lacks")
    if plan.factor is not None and plan.factor.max() > 1:
        raise InputError('"factor" must be at most 1')
    if isinstance(keep, Share):
        if not 0 <= (level := _field(choices, "keep_level", float)) < 1e30:
            raise InputError('"keep_level" must be a finite number, and not negative')
        keep = AbsoluteShare(keep.percent, level)
    parts = tuple(_part(part, keep) for part in _field(choices, "parts", list))
    if sum(part.outputs for part in parts) != shape[0]:
        raise InputError(f'the outputs of "parts" must add up to {shape[0]}')
    rows = _vector(vectors, "row_scale", shape) if "row_scale" in vectors else None
    if rows is not None and rows.min() <= 0:
        raise InputError('"row_scale" must be above 0')
    common = _vector(vectors, "common_row", shape) if "common_row" in vectors else None
    grades = Grades(parts, rows, _field(choices, "whole_first", bool, False), common)
    return replace(plan, keep=keep, grades=grades)


def _part(given: Any, keep: Rule) -> Part:
    if not isinstance(given, dict):
        raise InputError('each of "parts" must be an object')
    table = lower_keys(given)
    _check_keys(table, ("outputs", *_GRADING_KEYS, "block", "shares"))
    if sum(key in table for key in _GRADING_KEYS) != 1:
        raise InputError('each of "parts" needs one of "levels", "counts" and "fixed"')
    if "levels" in table:
        grading = Levels(_for_planes(table, "levels", (int, float)))
    elif "counts" in table:
        grading = Ranks(_for_planes(table, "counts", (int,)), _count(table, "block"))
        if isinstance(keep, TopN) and keep.m != grading.m:
            raise InputError(f'"keep" is {keep}, so "block" must be {keep.m}')
    else:
        grading = Fixed(_count(table, "fixed"))
    shares = _for_planes(table, "shares", (int, float))
    if not all(1 >= high >= low >= 0 for high, low in pairwise(shares)):
        raise InputError('"shares" must fall from at most 1 to at least 0')
    return Part(_count(table, "outputs"), grading, shares)


def _for_planes(table: dict[str, Any], key: str, kinds: tuple[type, ...]) -> tuple[Any, ...]:
    values = _field(table, key, list)
    if len(values) != PLANES or not all(type(value) in kinds for value in values):
        raise InputError(f'"{key}" must hold {PLANES} {"" if float in kinds else "whole "}numbers')
    return tuple(values)


def _count(table: dict[str, Any], key: str) -> int:
    if type(value := _field(table, key, float)) is not int or not 0 < value < 1 << 31:
        raise InputError(f'"{key}" must be a whole number above 0')
    return value


def _vector(vectors: dict[str, Any], key: str, shape: list[int]) -> np.ndarray:
    values, length = (
        _field(vectors, key, list),
        shape[0 if key.startswith(("output", "row")) else 1],
    )
    if len(values) != length or not all(type(v) in (int, float) and abs(v) < 1e30 for v in values):
        raise InputError(f'"{key}" must hold {length} finite numbers')
    if key == "order" and sorted(values) != list(range(length)):
        raise InputError(f'"order" must hold each of 0 to {length - 1} once')
    if key == "factor" and min(values) < 0:
        raise InputError('"factor" cannot be negative')
    return np.array(values, dtype=np.int64 if key == "order" else np.float32)


def _field(table: dict[str, Any], key: str, kind: type, default: Any = None) -> Any:
    value = default if table.get(key) is None else table[key]
    if not isinstance(value, int | float if kind is float else kind):
        raise InputError(
            f'"{key}" ' + ("is missing" if value is None else f"must be {_KINDS[kind]}")
        )
    return value


def _choices(entry: Entry) -> str:
    plan = entry.plan
    decode = {"decode_keep": str(plan.decode_keep)} if plan.decode_keep else {}
    chosen = {"keep": str(plan.keep), **decode, "method": str(plan.method)}
    if plan.grades is None:
        more = {"sensitivity": float(f"{entry.sensitivity:.3g}")}
    else:
        parts = [_part_table(part) for part in plan.grades.parts]
        more = {"whole_first": plan.grades.whole_first, "parts": parts}
        more |= {"keep_level": plan.keep.level} if isinstance(plan.keep, AbsoluteShare) else {}
    return json.dumps({**chosen, "shape": entry.shape, **more})


def _part_table(part: Part) -> dict[str, Any]:
    grading = part.grading
    if isinstance(grading, Levels):
        how = {"levels": [float(f"{level:.5g}") for level in grading.levels]}
    elif isinstance(grading, Ranks):
        how = {"counts": grading.counts, "block": grading.m}
    else:
        how = {"fixed": grading.bits}
    return {
        "outputs": part.outputs,
        **how,
        "shares": [round(float(share), 5) for share in part.shares],
    }


def _vectors(entry: Entry) -> str:
    """Five digits: as many as the engine's 16 bits hold, and exact for any channel's index."""
    vectors = {key: getattr(entry.plan, key) for key in entry.plan.method.vectors}
    for key in ("row_scale", "common_row"):
        if (vector := getattr(entry.plan.grades, key, None)) is not None:
            vectors[key] = vector
    lists = {
        key: "[" + ",".join(f"{value:.5g}" for value in vector.tolist()) + "]"
        for key, vector in vectors.items()
    }
    trained = {"trained_keep": json.dumps(str(entry.trained_keep))} if entry.trained_keep else {}
    return _lines(lists | trained, 3)


def _lines(members: Mapping[str, str], depth: int) -> str:
    """A JSON object with one member a line, from values that are JSON already."""
    body = ",".join(f"\n{'  ' * depth}{json.dumps(key)}: {text}" for key, text in members.items())
    return f"{{{body}\n{'  ' * (depth - 1)}}}"
