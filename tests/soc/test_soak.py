"""A long session with the simulated SoC, in which the golden model checks every token."""

import random
from collections import Counter
from pathlib import Path

import pytest

from fiberloom.api.build import Build
from fiberloom.api.offload import Offload
from fiberloom.api.soc import soc
from fiberloom.api.tune import tune
from fiberloom.golden.transformer.sequence import Sequence
from fiberloom.host.chat.link import ChatLink
from fiberloom.soc.simulator import preloaded
from fiberloom.verif.signoff.builds import NAMED

TOKENS, CONTEXT, POWER_CYCLES = 1000, 96, 3
WORDS = "a loom é 日本 7 🙂 why? \t <|im_end|>".split(" ")
EVENTS = (
    *("chat", "raw", "stopped in the prompt", "chat", "stopped in the reply", "raw"),
    *("no limit", "asked anew", "firmware restarted", "host restarted"),
)


class Golden:
    """Follows a conversation. Its next token is always the best logit of the golden model."""

    def __init__(self, job):
        self._encoder, self._sequence = job.checkpoint.encoder, Sequence(job.load().model)
        self._raw, self._unread = False, []

    def forget(self):
        self._sequence.position = 0

    def check(self, text, raw, reply):
        encoder, sequence = self._encoder, self._sequence
        if raw != self._raw:
            self.forget()
        between = f"<|im_end|>\n{encoder.conversation([text])}"
        ids = self._unread + encoder.plain(text if raw else between)
        assert reply.restarted == (sequence.position > 0 and sequence.position + len(ids) > CONTEXT)
        if reply.restarted or not sequence.position:
            self.forget()
            ids = encoder.prompt(text) if raw else encoder.chat(text)
        assert reply.prompt_ids == ids
        self._raw = raw
        for token in reply.token_ids:
            assert token == sequence.feed(ids).argmax(), f"at position {sequence.position}"
            self._unread = ids = [token]
        if reply.stop_reason == "eos" and not raw:
            self._unread = []
        assert reply.stop_reason != "context" or sequence.position == CONTEXT
        assert reply.text == encoder.tokenizer.decode(
            reply.token_ids, skip_special_tokens=True
        ) or (reply.stop_reason == "interrupted")


def take_turn(board, link, golden, event, draw):
    """Gives the reply, and the link that the next turn goes over."""
    text, raw = " ".join(draw.choices(WORDS, k=draw.randint(1, 2))), event != "chat"
    options, left = {"tokens": draw.randint(1, 60)}, iter(range(draw.randrange(8), -60, -1))
    if event == "stopped in the prompt":
        text, options["on_prompt"] = f"{text} and many more words", lambda _: link.interrupt()
    elif event == "stopped in the reply":
        options = {"on_token": lambda _: next(left, 1) or link.interrupt()}
    elif event == "no limit":
        options = {}
    elif event == "firmware restarted":
        board.write(b"/test\r")
        link.connect()
        golden.forget()
    elif event == "host restarted":
        with pytest.raises(ConnectionError):
            link.ask("lost", raw=True, on_token=die(link))
        link = ChatLink(board)
    if event in ("asked anew", "host restarted"):
        options["fresh"] = True
        golden.forget()
    reply = link.ask(text, raw=raw, **options)
    golden.check(text, raw, reply)
    return reply, link


def die(link):
    """A host that is killed sends no Ctrl-C, so the next one finds the engine at work."""

    def hook(_):
        link.interrupt = lambda: None
        raise ConnectionError

    return hook


@pytest.mark.signoff
def test_a_thousand_tokens_are_right_through_aborts_and_restarts(
    chat_model, need_sim, need_tool, tmp_path, record_property
):
    need_sim("compiled")
    need_tool("riscv-gcc")
    model, text = chat_model(num_hidden_layers=1), Path(__file__).parents[2] / "LICENSE"
    recipe = tune(model, text=text, out=tmp_path / "recipe.json", bits=4, windows=4).recipe
    options = {"build": Build(NAMED["small-transformer"]), "recipe": recipe, "context": CONTEXT}
    soc(model, out=tmp_path, route=False, **options)
    golden, draw = Golden(Offload.choose(model, **options)), random.Random(0)
    tokens, seen, events = [], Counter(), []
    for share in range(1, POWER_CYCLES + 1):
        with preloaded(tmp_path) as board:
            link = ChatLink(board)
            golden.forget()
            while len(tokens) < TOKENS * share / POWER_CYCLES:
                events = events or draw.sample(EVENTS, len(EVENTS))
                reply, link = take_turn(board, link, golden, event := events.pop(), draw)
                tokens += reply.token_ids
                seen.update(("turns", event, reply.stop_reason, *["full"] * reply.restarted))
                seen["prompt tokens"] += len(reply.prompt_ids)
                seen["aborted prompts"] += not reply.token_ids
                print(len(tokens), event, reply.stop_reason, board.cycles)
            seen["cycles"] += board.cycles
    record_property("soak", summary := {"tokens": len(tokens), **seen})
    print(summary, len(set(tokens)))
    assert len(set(tokens)) > 50, "a model that repeats itself would hide a wrong cache"
    assert all(seen[name] for name in (*EVENTS, "aborted prompts", "context", "length", "full"))
    assert seen["interrupted"] > seen["aborted prompts"]
