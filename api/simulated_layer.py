"""The layer that ``simulate`` runs: under a keep rule, under a recipe's plan, or graded."""

from dataclasses import replace

import numpy as np

from ..base.errors import InputError
from ..golden.formats.packed_activations import pack_activations
from ..golden.layer import BLOCK_ELEMENTS, select
from ..golden.methods.graded_method import GradedMethod
from ..golden.methods.grades import Levels
from ..golden.methods.integer_method import quantise_layer
from ..golden.methods.plan import Plan
from ..golden.methods.request import Sums
from ..host import limits
from ..host.controller import Counters
from ..host.driver import Driver
from ..spec.config import Config
from ..spec.graded import Ranks
from ..spec.keep import Dense, Keep, Threshold
from ..verif.check import Checked, check_request, check_selection
from .operands import Operands
from .sparsity import Sparsity
from .tuned import grade_on_sample


class PlainLayer:
    """Magnitudes are the scores, and there are no corrections."""

    method = matrix = grade_by = None
    bits: float
    """Known after the run, as in the two classes below."""

    def __init__(
        self, operands: Operands, config: Config, keep: Keep, storage: str, weight_format: str
    ) -> None:
        """Refuses now what the driver would refuse after the build."""
        self.keep, self._operands = keep, operands
        self._storage, self._format = storage, weight_format
        limits.check_storage(storage, config)
        self._selection = select(operands.x, keep=keep, act_bits=config.act_bits)
        self.multiplies = int(self._selection.counts.sum()) * len(operands.w)
        """With dense weights."""
        if storage == "structured":
            slots = limits.stored_slots(keep, config)
            if isinstance(keep, Threshold):  # only the data can tell whether every block fits
                pack_activations(self._selection.kept, config, storage, 1, slots)

    def run(self, driver: Driver) -> tuple[np.ndarray, Checked]:
        """Y in the operands' own terms, and what the engine did."""
        w = self._operands.w
        checked = check_selection(driver, self._selection, w, self._storage, self._format)
        self.bits = _plain_bits(driver.config, checked, self._operands, self._selection.density)
        return self._operands.result(checked.y), checked


class TunedLayer:
    """The jobs that ``run`` starts for one matrix. One token is decoding, and more are a prompt."""

    grade_by = None
    bits: float

    def __init__(self, operands: Operands, config: Config, matrix: str, plan: Plan) -> None:
        tokens, inputs, outputs = operands.shape
        plan = _first_outputs(plan, outputs)
        self.matrix, self.keep, self._operands = matrix, plan.rule(decoding=tokens == 1), operands
        self.method = None if self.keep == Dense() else str(plan.method)
        w = operands.given_w(slice(outputs)).astype(np.float32)
        self._method, self._matrices = quantise_layer(w, plan, config)
        self._request = self._method.request(operands.given_x().astype(np.float32), self.keep)
        share = Plan(keep=self.keep).density(w.shape, False, self._request.share)
        self.multiplies = int(share * tokens * inputs * outputs)
        """Roughly, with dense weights."""

    def run(self, driver: Driver) -> tuple[np.ndarray, Checked]:
        sums, checked = check_request(driver, self._matrices, self._request)
        self.bits = _plain_bits(driver.config, checked, self._operands, self._request.share)
        y, bias = self._method.result(self._request, self.keep, sums).y, self._operands.bias
        y = y.astype(np.float64) + (0 if bias is None else bias)
        return y.reshape(*self._operands.token_axes, -1), checked


class GradedLayer:
    """Graded weights, under a recipe's ``plan`` or else one that is fitted on X itself."""

    bits: float

    def __init__(
        self, operands: Operands, tuning: Sparsity, matrix: str | None, plan: Plan | None
    ) -> None:
        tokens, inputs, outputs = operands.shape
        x, w = operands.given_x(), operands.given_w(slice(outputs))
        # A plan that is fitted here has no units of its own, so any float64 can fit float32.
        powers = [0 if plan else _excess_power(each) for each in (x, w)]
        x, w = (np.ldexp(v, -p).astype(np.float32) for v, p in zip((x, w), powers, strict=True))
        plan = _first_outputs(plan, outputs) if plan else grade_on_sample(tuning, x, w)
        self.matrix, self.keep, self._operands = matrix, plan.keep, operands
        self.method = str(plan.method) if matrix else None
        self._method, self._power = GradedMethod(w, plan, tuning.build.config.act_bits), sum(powers)
        self._requests = self._method.requests(x, (np.arange(tokens) == 0) & (tokens > 1))
        parts = self._method.grades.parts
        self.grade_by = {Levels: "ladder", Ranks: "rank"}.get(type(parts[0].grading), "fixed")
        self.multiplies = sum(
            int(request.share * tokens * inputs * part.outputs)
            for request, part in zip(self._requests, parts, strict=True)
        )

    def run(self, driver: Driver) -> tuple[np.ndarray, Checked]:
        """A recipe's weights are laid out for decoding, as in ``run``, and others for this X."""
        runs = [
            check_request(driver, matrices, request)[1]
            if self.matrix
            else check_selection(driver, request.selection, matrices.w)
            for matrices, request in zip(self._method.matrices, self._requests, strict=True)
        ]
        result = self._method.result(self._requests, [Sums(run.y) for run in runs])
        self.bits, bias = result.bits or 0.0, self._operands.bias
        with np.errstate(over="ignore"):
            y = np.ldexp(result.y.astype(np.float64), self._power)
            lost = ((y == 0) & (result.y != 0)).any()
            y += 0 if bias is None else bias
        if lost or not np.isfinite(y).all():
            raise InputError("Y is outside the range of floats: rescale X or W")
        checked = Checked(
            y=np.hstack([run.y for run in runs]),
            counters=sum((run.counters for run in runs), Counters()),
            weight_format=runs[0].weight_format,
            weight_bytes=sum(run.weight_bytes for run in runs),
            mismatch=next((run.mismatch for run in runs if run.mismatch), None),
        )
        return y.reshape(*self._operands.token_axes, -1), checked


def _plain_bits(config: Config, run: Checked, operands: Operands, share: float) -> float:
    """A dense weight is read for each multiply. Compressed fibers count at their mean size."""
    tokens, inputs, outputs = operands.shape
    if run.weight_format == "dense":
        return config.weight_bits * run.counters.macs / (tokens * inputs * outputs)
    return 8 * run.weight_bytes * share / (inputs * outputs)


def _excess_power(values: np.ndarray) -> int:
    """The power of two to take out of values whose products might leave the range of float32."""
    power = int(np.frexp(np.abs(values).max())[1])
    return power if abs(power) > 16 else 0


def _first_outputs(plan: Plan, outputs: int) -> Plan:
    """A plan for a slice of its matrix."""
    if plan.output_scale is not None and plan.output_bias is not None:
        scale, bias = plan.output_scale[:outputs], plan.output_bias[:outputs]
        plan = replace(plan, output_scale=scale, output_bias=bias)
    if (grades := plan.grades) is None:
        return plan
    parts = tuple(
        replace(part, outputs=min(part.outputs, outputs - rows.start))
        for part, rows in zip(grades.parts, grades.slices, strict=True)
        if rows.start < outputs
    )
    return replace(plan, grades=replace(grades, parts=parts))


def relative_error(y: np.ndarray, operands: Operands) -> float:
    """‖Y − X·Wᵀ‖ / ‖X·Wᵀ‖, against the operands as they were given: unpruned and unrounded."""
    x, (_, inputs, outputs) = operands.given_x(), operands.shape
    step = max(1, BLOCK_ELEMENTS // inputs)
    rows = (slice(low, min(low + step, outputs)) for low in range(0, outputs, step))
    with np.errstate(all="ignore"):
        exact = np.hstack([x @ operands.given_w(part).T for part in rows])
        exact += 0 if operands.bias is None else operands.bias
        peak = np.abs(exact).max() or 1.0  # so that the squares stay in range
        miss = np.linalg.norm((y.reshape(exact.shape) - exact) / peak)
        return float(miss and miss / np.linalg.norm(exact / peak))
