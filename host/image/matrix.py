"""Puts one matrix of a model in a memory image, under the plan that a recipe has for it."""

import math
import zlib

import numpy as np

from ...base.errors import InputError
from ...golden.layer import select
from ...golden.methods.graded_method import GradedMethod
from ...golden.methods.integer_method import (
    IntegerMethod,
    growth_bits,
    quantise_layer,
    shared_reaches,
)
from ...golden.methods.plan import AbsoluteShare, Plan, Rule, TopShare
from ...spec.keep import Dense, Share
from .format import Phase
from .writer import ImageWriter

_MOST_TWICE_KEPT = 0xFFFF


def check_plan(plan: Plan, calibrated: bool = False) -> None:
    """Refuses what the C driver has no code for. ``tune`` chooses none of it.

    ``calibrated`` says that the plan's shares are yet to become absolute thresholds.
    """
    method, rules = plan.method, (plan.rule(decoding=False), plan.rule(decoding=True))
    for rule in rules:
        if isinstance(rule, TopShare):
            raise InputError(f"--keep {rule} is software only; use {rule.percent:g}% or n:m")
        if isinstance(rule, Share) and method.shift and not calibrated:
            raise InputError(
                f"--keep {rule} with {method.shift} needs an absolute threshold, because the "
                "firmware finds a token's own only where there is no shift: give --calibration"
            )
    lacking = {
        "clact": method.score == "clact",
        "d-pts": method.shift == "d-pts",
        "r-sparse": method.rank,
    }
    for word, used in lacking.items():
        if used and rules != (Dense(), Dense()):
            raise InputError(f"the method {method} cannot be packed: the firmware has no {word}")


def add_matrix(
    writer: ImageWriter,
    name: str,
    w: np.ndarray,
    bias: np.ndarray | None,
    plan: Plan,
    sample: np.ndarray | int,
) -> None:
    """Adds a layer for prompts and one for decoding, with the jobs that the method asks for.

    ``sample`` is the float X of the longest prompt, or else its count of random tokens.
    """
    if plan.grades:
        return _add_graded(
            writer, name, GradedMethod(w, plan, writer.config.act_bits), bias, sample
        )
    check_plan(plan)
    method, matrices = quantise_layer(w, plan, writer.config)
    stored = writer.load_weights(matrices.w, "auto", density=matrices.density)
    always = {"w_scale": writer.place(method.w_scale)}
    pruning: dict[str, float] = {}
    learned = {}
    if bias is not None:
        always["bias"] = writer.place(bias)
    if plan.order is not None:
        always["order"] = writer.place(plan.order, "<u2")
    if shift := method.shift:
        pruning = {
            "shift": writer.place(shift.values),
            "shift_peak": shift.peak,
            "shift_unit": float(shift.step),
            "shift_bias": writer.place(shift.bias),
        }
    if plan.output_scale is not None and plan.output_bias is not None:
        learned = {
            "output_scale": writer.place(plan.output_scale),
            "output_bias": writer.place(plan.output_bias),
        }

    tokens = sample if isinstance(sample, int) else len(sample)
    runs = {Phase.PREFILL: (plan.keep, tokens), Phase.DECODE: (plan.rule(decoding=True), 1)}
    if isinstance(plan.keep, Share):  # a job has one threshold, and each token has its own
        runs[Phase.PREFILL] = plan.keep, 1
    if runs[Phase.PREFILL] == runs[Phase.DECODE]:
        runs = {Phase.PREFILL | Phase.DECODE: runs[Phase.DECODE]}
    random = np.random.default_rng(zlib.crc32(name.encode()))
    for phases, (rule, count) in runs.items():
        if isinstance(sample, int):
            floats = random.standard_normal((count, w.shape[1]), np.float32)
        else:
            floats = sample[-count:]
        floats, thresholds = _thresholds(name, method, rule, floats)
        request = method.request(floats, rule)
        [(x, keep, corrections)] = request.jobs(request.corrections)
        selection = select(x, keep=keep, act_bits=method.act_bits, corrections=corrections)
        vectors = dict(always)
        if rule != Dense():
            vectors |= pruning | (learned if rule == plan.keep else {})
        writer.add(name, phases, writer.compile([selection], [stored]), vectors | thresholds)


def _thresholds(
    name: str, method: IntegerMethod, rule: Rule, sample: np.ndarray
) -> tuple[np.ndarray, dict[str, float]]:
    """A sample that one job can take, and the members by which the driver finds thresholds."""
    inputs, shift = sample.shape[1], method.plan.shift
    if isinstance(rule, Share):
        if (twice := math.ceil(2 * (rule.percent / 100 * inputs))) > _MOST_TWICE_KEPT:
            raise InputError(f"{name}: --keep {rule} of {inputs:,} inputs needs --calibration")
        return sample, {"twice_kept": twice}
    if not isinstance(rule, AbsoluteShare) or rule.level <= 0:
        return sample, {}
    peak = np.array(method.shift.peak if method.shift else 0)
    least = float(shared_reaches(peak, rule.level, method.act_bits))
    # The stored threshold is that of the finest scale, so each token of the sample must fit it.
    small = sample * (least / 4 / (float(np.abs(sample).max()) or 1))
    fitted = small if shift is None else small + shift / 2
    return fitted.astype(np.float32), {"growth": growth_bits(method.act_bits), "shift_peak": least}


def _add_graded(
    writer: ImageWriter,
    name: str,
    method: GradedMethod,
    bias: np.ndarray | None,
    sample: np.ndarray | int,
) -> None:
    """The first token of a prompt's sample tells the driver whether to read every plane for it."""
    parts = [writer.load_weights(each.w, "auto", density=each.density) for each in method.matrices]
    inputs, whole_first = len(method.factor), method.grades.whole_first
    vectors: dict[str, float] = {"w_scale": writer.place(np.concatenate(method.w_scales))}
    for member, values in (("bias", bias), ("shift_bias", method.bias)):
        if values is not None:
            vectors[member] = writer.place(values)
    if method.plan.order is not None:
        vectors["order"] = writer.place(method.plan.order, "<u2")
    if method.reach:
        # The driver finds gains for a layer that has a shift, and levels need those gains too.
        shift = np.zeros(inputs) if method.shift is None else method.shift
        vectors |= {"shift": writer.place(shift), "shift_peak": method.reach}
        vectors["shift_unit"] = method.step
    if isinstance(sample, int):
        random = np.random.default_rng(zlib.crc32(name.encode()))
        sample = random.standard_normal((sample, inputs), np.float32) * (method.reach or 1.0)
    runs = {Phase.PREFILL: sample, Phase.DECODE: sample[-1:]}
    if len(sample) == 1 and not whole_first:
        runs = {Phase.PREFILL | Phase.DECODE: sample}
    for phases, x in runs.items():
        requests = method.requests(x, (np.arange(len(x)) == 0) & (phases == Phase.PREFILL))
        compiled = writer.compile([request.selection for request in requests], parts)
        gainless = {} if compiled.records else {"shift": 0}
        writer.add(name, phases, compiled, vectors | gainless)
