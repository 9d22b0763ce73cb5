"""Finds one layer's plan, from a recipe or from ``--bits``, for ``simulate`` and ``pack``."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import PurePath

import numpy as np

from ..base.errors import InputError
from ..golden.methods.plan import Plan
from ..golden.methods.pricing import grade_layer
from ..host.files.recipe import Recipe
from .operands import Operands
from .sparsity import Options, Sparsity


def read_tuning(options: Options, keep: object, layer: str | None) -> Sparsity | None:
    """What plans the layer: a recipe, or ``bits``. With a ``keep``, a recipe only sets the build.

    The result's build has the units that the plan needs.
    """
    if options.get("recipe") is None or keep is not None:
        if layer is not None:
            raise InputError("--layer names a matrix of a recipe: it needs --recipe, and no --keep")
        if options.get("bits") is None and options.get("grade_by") is None:
            return None
        options = options | Options(recipe=None, keep=None if keep is None else str(keep))
    return Sparsity.choose(options, "rtl", calibrated=True)


def grade_on_sample(tuning: Sparsity, x: np.ndarray, w: np.ndarray) -> Plan:
    """The plan for ``--bits``, with float32 ``x`` as its calibration."""
    assert tuning.budget and isinstance(tuning.source, Plan)
    config = tuning.build.config
    return grade_layer(x, w, tuning.budget, tuning.source.keep, config.m, config.act_bits)


def find_plan(tuning: Sparsity, operands: Operands, layer: str | None) -> tuple[str, Plan]:
    """The recipe's name for the operands' matrix, and its plan."""
    recipe = tuning.source
    assert isinstance(recipe, Recipe)
    matrix = _find_matrix(recipe, operands, layer)
    return matrix, replace(recipe.matrices[matrix].plan, **tuning.overlay)


def _find_matrix(recipe: Recipe, operands: Operands, name: str | None) -> str:
    """The recipe's name for the layer, which ``name`` or else a capture file gives."""
    notes, origin = operands.given.metadata, operands.origin
    if (wanted := (name or notes.get("layer", "")).strip()) == "":
        raise InputError(
            f"--recipe: nothing in {origin} says which of the recipe's matrices it is; name one, "
            f"as in --layer {next(iter(recipe.matrices))}, or give --keep to take only the "
            "recipe's build"
        )
    remedy = f"`fiberloom capture {recipe.model}` saves a layer of its model"
    found = [key for key in recipe.matrices if f".{key}".endswith(f".{wanted}")]
    if len(found) > 1:
        raise InputError(f"--layer {wanted} matches {len(found)} layers; name one, as {found[0]}")
    if not found:
        close = get_close_matches(wanted, recipe.matrices, n=1) if name else None
        hint = f"did you mean {close[0]}?" if close else remedy
        raise InputError(f"the recipe has no matrix {wanted}, so it is not for {origin}; {hint}")
    [matrix] = found
    if notes.get("layer", matrix) != matrix:
        raise InputError(f"--layer {name}: {origin} holds {notes['layer']}")
    if (shape := recipe.matrices[matrix].shape) != operands.w.shape:
        raise InputError(
            f"the recipe is not for {origin}: {matrix} is {shape} in the recipe, and W is "
            f"{operands.w.shape}; {remedy}"
        )
    if recipe.fingerprint is not None and not _is_of_the_model(recipe, notes):
        raise InputError(
            f"the recipe is for {recipe.model}, and {origin} is from another model, "
            f"{notes.get('model')}; {remedy}"
        )
    return matrix


def _is_of_the_model(recipe: Recipe, notes: dict[str, str]) -> bool:
    """A capture that has no fingerprint is judged by its model's name, and arrays are trusted."""
    if "fingerprint" in notes:
        return notes["fingerprint"] == recipe.fingerprint
    ours, theirs = recipe.model, notes.get("model", recipe.model)
    return PurePath(ours).name.lower() == PurePath(theirs).name.lower()
