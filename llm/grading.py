"""Grades the weights of a whole model from a calibration text, with no training.

1. A backward pass gives each output's weight in the model's loss, and a forward pass a sample of
   every matrix's inputs.
2. One price for a bit sets all the grades (:mod:`..golden.methods.pricing`).
3. Each output of the decoder regains what its unread weights took from it in the sample.
4. The graded model reads other text, and its own scores set the price again.

Memory does not grow with the text.
"""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..base.errors import InputError
from ..base.progress import counting
from ..golden.methods.graded_method import GradedMethod, threshold_floors
from ..golden.methods.grades import Budget
from ..golden.methods.plan import HEAD, Plan, Rule
from ..golden.methods.pricing import LEAST_SHIFT_TOKENS, Bidder, block_size, pricing_rounds, spend
from ..golden.methods.survey import Survey, survey
from ..spec.config import Config
from ..spec.keep import Dense, TopN
from .capture import sample_bytes, sample_inputs, to_numpy, watching
from .checkpoint import Checkpoint
from .dropin import Sparsified
from .journal import Journal
from .matrices import Matrix, decoder, with_head
from .text import spread

HEAD_CUTS = (1024, 4096, 16_384, 65_536)
"""Vocabularies run roughly from common tokens to rare ones, which need fewer bits."""
UNSEEN_SHARE = 0.1
"""Of the head's weight in the loss, spread over all tokens for the sake of other kinds of text."""
HEAD_WEIGHT = 0.75
"""The decoder's errors compound and do more harm than their gradients say. The head's do not."""
LEAST_SENSITIVITY = 0.1
"""Of the median matrix's, added to each: a gradient says little of errors as large as a signal."""
SPARE_SHARE = 0.005
"""Of a ladder's budget, left unspent because what a ladder reads varies with the text."""
COUNTED_TOKENS = 256
"""About this many tokens of each text window have their scores counted."""


def working_bytes(checkpoint: Checkpoint, window_tokens: int) -> int:
    """An estimate: a backward pass, or the sample with the LM head in float64 or with the codes."""
    channels = sum(sum(matrix.shape) for matrix in checkpoint.matrices.values())
    backward = window_tokens * (6 * channels + 12 * checkpoint.text_config.vocab_size)
    head = 20 * checkpoint.outline.get_input_embeddings().weight.numel()
    return max(backward, sample_bytes(checkpoint.matrices) + max(head, checkpoint.decoder_weights))


def grade_model(
    model: Any,
    pool: torch.Tensor,
    *,
    windows: int,
    budget: Budget,
    keep: Rule,
    config: Config,
    journal: Journal,
) -> dict[str, Plan]:
    """A plan for every matrix and the LM head, from some of the text windows in ``pool``."""
    matrices, chosen = with_head(model), spread(pool, windows)
    for step in journal.steps("weighing the outputs: window", windows):
        _weigh(model, matrices, chosen[step], step, journal)
    samples = sample_inputs(model, chosen, head=matrices.get(HEAD))
    market = _Market(budget, keep, config, first_share=1 / pool.shape[1])
    common = _common_row(model, matrices.get(HEAD))
    for name in counting(list(matrices), "quantising matrix"):
        w, fisher = to_numpy(matrices[name].weight), journal.arrays[f"{name}/fisher"] / windows
        w = w - common if name == HEAD and common is not None else w
        market.surveys[name] = _survey(name, w, fisher, samples[name], market.m)
    for _ in range(pricing_rounds(keep)):
        market.price({name: market.count(name, x) for name, x in samples.items()})

    plans = {name: plan for name, plan in market.plans.items() if name != HEAD}
    for name in counting(list(plans), "fitting the outputs of matrix"):
        w = to_numpy(matrices[name].weight)
        plans[name] = _unbiased(w, plans[name], samples.pop(name), config.act_bits)
    if budget.by == "ladder" or not isinstance(keep, Dense | TopN):
        others = spread(pool.roll(-(len(pool) // (2 * windows)), 0), windows)
        with Sparsified(model, plans, config, "float") as graded:
            for step in journal.steps("counting the graded model's scores: window", windows):
                _count(graded, others[step], market, journal)
        market.price({name: journal.arrays[f"{name}/counts"] for name in matrices})
    for name, plan in market.plans.items():
        assert plan.grades is not None
        grades = replace(plan.grades, common_row=common if name == HEAD else None)
        plans[name] = replace(plans.get(name, plan), keep=plan.keep, grades=grades)
    return plans


class _Market:
    """The matrices of a model, and their ``plans`` at the latest price."""

    def __init__(self, budget: Budget, keep: Rule, config: Config, first_share: float) -> None:
        self._budget, self._keep, self._first_share = budget, keep, first_share
        self.m, self._act_bits = block_size(keep, config.m), config.act_bits
        self.surveys: dict[str, Survey] = {}
        self.plans: dict[str, Plan] = {}

    def count(self, name: str, x: np.ndarray) -> np.ndarray:
        found = self.surveys[name]
        plan = self.plans.get(name) or Plan(keep=self._keep, shift=found.shift)
        return found.count(x, self.m, threshold_floors(x, plan, self._act_bits))

    def price(self, counts: dict[str, np.ndarray]) -> None:
        budget, keep, bidders = self._budget, self._keep, []
        least = LEAST_SENSITIVITY * np.median([each.sensitivity for each in self.surveys.values()])
        for name, found in self.surveys.items():
            weight = HEAD_WEIGHT if name == HEAD else 1 + least / (found.sensitivity or np.inf)
            weighed = replace(found, errors=found.errors * weight)
            first_share = 0 if name == HEAD else self._first_share
            bidders.append(Bidder(weighed, counts[name], budget, keep, first_share))
        plans = spend(bidders, budget, keep, SPARE_SHARE if budget.by == "ladder" else 0)
        self.plans = dict(zip(self.surveys, plans, strict=True))


def _weigh(
    model: Any, matrices: dict[str, Matrix], window: torch.Tensor, seed: int, journal: Journal
) -> None:
    """The labels are drawn from the model's own predictions. The first token is left out."""

    def add(name: str, values: torch.Tensor) -> None:
        journal.add(name, to_numpy(values[1:].mean(0)).astype(np.float64))

    def record(matrix: Matrix, _x: torch.Tensor, y: torch.Tensor) -> None:
        if matrix.name != HEAD:
            y.register_hook(lambda g: add(f"{matrix.name}/fisher", g[0].float().square()))

    with torch.inference_mode(False), torch.enable_grad(), watching(matrices.values(), record):
        ids = window[None].clone().to(model.device)
        embedded = model.get_input_embeddings()(ids).detach().requires_grad_()
        logits = model(inputs_embeds=embedded, use_cache=False).logits[0]
        chances = logits.detach().float().softmax(-1)
        add(f"{HEAD}/fisher", chances * (1 - chances))
        draws = torch.rand(len(chances), 1, generator=torch.Generator().manual_seed(seed))
        labels = torch.searchsorted(chances.cumsum(1), draws.to(chances.device))[:, 0]
        chances[torch.arange(len(chances)), labels.clamp(max=chances.shape[1] - 1)] -= 1
        torch.autograd.grad(logits, embedded, chances.to(logits.dtype))


def _common_row(model: Any, head: Matrix | None) -> np.ndarray | None:
    """The LM head's mean row, which softmax ignores unless the logits are capped first."""
    if head is None or getattr(model.config.get_text_config(), "final_logit_softcapping", None):
        return None
    return to_numpy(head.weight).mean(axis=0, dtype=np.float64).astype(np.float32)


def _survey(name: str, w: np.ndarray, fisher: np.ndarray, x: np.ndarray, m: int) -> Survey:
    if not np.isfinite(fisher).all():
        raise InputError("the model's gradients overflow; use --dtype bfloat16 or float32")
    ends = [0, len(fisher)]
    if name == HEAD:
        fisher = fisher + UNSEEN_SHARE * fisher.mean()
        ends[1:1] = [cut for cut in HEAD_CUTS if 2 * cut <= len(fisher)]
    # A channel that seldom fires rests at its median, and never at its mean.
    return survey(w, fisher, x, np.median(x, axis=0), sizes=np.diff(ends).tolist(), m=m)


def _unbiased(w: np.ndarray, plan: Plan, x: np.ndarray, act_bits: int) -> Plan:
    """``plan`` with the scale and bias that give each output its own mean and signal in ``x``.

    Least squares would shrink the output further, which a deep model tolerates worse than noise.
    """
    if len(x) < LEAST_SHIFT_TOKENS:
        return plan
    exact, graded = x @ w.T, GradedMethod(w, plan, act_bits).in_float(x).y
    means = exact.mean(axis=0), graded.mean(axis=0)
    exact, graded = exact - means[0], graded - means[1]
    # The strongest tokens read the most planes and lose the least, so they must not decide.
    strength = np.square(exact).sum(axis=1)
    usual = np.median(strength) or np.float32(1)
    votes = usual / np.maximum(strength, usual)
    wanted, found = votes @ np.square(exact), votes @ (exact * graded)
    scale = np.divide(wanted, found, out=np.ones_like(found), where=found > 0).clip(0.5, 2)
    method = replace(plan.method, ls=True)
    return replace(plan, method=method, output_scale=scale, output_bias=means[0] - scale * means[1])


@torch.no_grad()
def _count(graded: Sparsified, window: torch.Tensor, market: _Market, journal: Journal) -> None:
    step, model = max(1, len(window) // COUNTED_TOKENS), graded.model

    def add(name: str, x: torch.Tensor) -> None:
        journal.add(f"{name}/counts", market.count(name, to_numpy(x[0, 1::step])))

    def record(layer: Any, args: tuple[torch.Tensor, ...]) -> None:
        add(layer.matrix.name, args[0])

    with ExitStack() as hooks:
        for layer in graded.layers.values():
            hooks.enter_context(layer.register_forward_pre_hook(record))
        hidden = decoder(model)(input_ids=window[None].to(model.device), use_cache=False)[0]
    if HEAD in market.surveys:
        add(HEAD, hidden)
