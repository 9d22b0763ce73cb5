"""Whole models on the RTL. One small build serves them, whose scratchpad holds only a part."""

from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from fiberloom.api.build import Build
from fiberloom.api.errors import CheckError
from fiberloom.api.offload import Offload
from fiberloom.api.run import run
from fiberloom.golden.transformer.sequence import Sequence
from fiberloom.golden.transformer.vector import best
from fiberloom.host.controller import FaultError
from fiberloom.host.driver import Driver
from fiberloom.host.transformer.session import Session
from fiberloom.spec.indexing import Indices
from fiberloom.spec.registers import REGISTERS, Fault
from fiberloom.verif.devices import open_device
from fiberloom.verif.signoff.builds import NAMED

BUILD = Build(NAMED["small-transformer"])
IDS = np.random.default_rng(0).integers(0, 256, 300).tolist()


@pytest.fixture
def start(need_sim):
    """``start(folder, **options)`` gives the model on the RTL, and on the golden model."""
    need_sim("compiled")
    with ExitStack() as stack:

        def both(folder, edit=lambda model: model, build=BUILD, stall=0.0, **options):
            job = Offload.choose(folder, build=build, **options)
            loaded = job.load()
            loaded = loaded._replace(model=edit(loaded.model))
            device = stack.enter_context(open_device(build, "compiled", quick=True, stall=stall))
            session = Session(Driver(device, build.config), job.compile(loaded))
            return session, Sequence(loaded.model)

        yield both


def check(session, golden, *runs):
    """Feeds runs of so many tokens to both, and returns what the RTL counted in the last."""
    for count in runs:
        ids = IDS[golden.position :][:count]
        expected, (candidates, counters) = golden.feed(ids), session.feed(ids)
        assert np.array_equal(session.logits(), expected)
        assert np.array_equal(candidates, best(expected, 64))
    return counters


def heads(count, key_heads, size):
    return {"num_attention_heads": count, "num_key_value_heads": key_heads, "head_dim": size}


@pytest.mark.parametrize(
    ("kind", "settings", "options"),
    [
        ("llama", {"tie_word_embeddings": True}, {"keep": "dense"}),
        ("qwen2", {"hidden_size": 30, **heads(6, 1, 10)}, {"keep": "3:8"}),
        ("mistral", {"intermediate_size": 131, **heads(2, 2, 66)}, {"bits": 3}),
        ("llama", {"vocab_size": 1301, **heads(1, 1, 2)}, {"bits": 4, "grade_by": "rank"}),
        (
            "llama",
            {"attention_bias": True, "mlp_bias": True},
            {"keep": "5:8", "method": "norm+s-pts+ls+var+permute"},
        ),
        ("qwen2", {"num_hidden_layers": 1}, {"keep": "4:8", "method": "amber+d-pts-mean+var"}),
        ("llama", {"vocab_size": 1301}, {"keep": "60%", "value_threshold": 0.2}),
    ],
)
def test_the_rtl_gives_the_golden_models_logits(start, chat_model, text, kind, settings, options):
    session, golden = start(chat_model(kind, **settings), calibration=text, **options)
    assert check(session, golden, 11, 1, 2).saturations == 0
    session.position = golden.position = 0
    check(session, golden, 1, 1)


def test_a_long_cache_is_read_in_strips_from_a_slow_memory(start, chat_model):
    folder = chat_model(num_hidden_layers=1, max_position_embeddings=255)
    session, golden = start(folder, keep="dense", stall=0.3)
    golden.feed(IDS[:229])
    session.resume(golden)
    check(session, golden, 5, 1, 1, 19)


def test_a_step_takes_one_start_and_moves_under_a_kilobyte(start, chat_model):
    session, _ = start(chat_model(num_hidden_layers=1), keep="dense")
    device = session.driver.device
    names = "wait", "read_register", "write_register", "read_memory", "write_memory"
    with ExitStack() as stack:
        waits, reads, writes, fetches, stores = (
            stack.enter_context(patch.object(device, name, wraps=getattr(device, name))).mock_calls
            for name in names
        )
        session.feed([7])
    commands = [call for call in writes if call.args[0] == REGISTERS["control"].offset]
    assert (len(commands), len(waits), stores) == (1, 1, [])
    assert 4 * len(reads + writes) + sum(call.args[1] for call in fetches) == 668


def test_each_fault_ends_with_its_code_and_the_next_token_is_right(start, chat_model):
    session, golden = start(chat_model(), context=12, bits=4, grade_by="fixed", keep="dense")
    driver, chains = session.driver, session.linked.chains

    def fails(fault, action, *arguments):
        with pytest.raises(FaultError) as caught:
            action(*arguments)
        assert caught.value.fault == fault
        driver.device.fail_reads(range(0))
        driver.device.fail_writes(range(0))
        check(session, golden, 1)

    def abort():
        driver.controller.set_indices(Indices(session.position, [7]))
        driver.controller.start(chains["decode"].descriptor, session.linked.window)
        assert not driver.device.wait(counters.cycles * 2 // 3)
        driver.controller.abort()
        driver.controller.finish()

    def addresses(buffer):
        return range(first := driver.arena.locate(buffer), first + buffer.size)

    counters = check(session, golden, 2, 1)
    fails(Fault.TOKEN, session.feed, [259])
    fails(Fault.TOKEN, session.feed, [1, 2, 1 << 31])
    fails(Fault.CONTEXT, session.feed, IDS[:8])
    fails(Fault.CONTEXT, driver.execute, chains["decode"], Indices(0, [1, 2]))
    fails(Fault.ABORTED, abort)
    driver.device.fail_reads(addresses(session.compiled.variables.caches[1].values))
    fails(Fault.READ_RESPONSE, session.feed, [7])
    driver.device.fail_writes(addresses(session.compiled.variables.caches[1].keys))
    fails(Fault.WRITE_RESPONSE, session.feed, [7])
    check(session, golden, 2)
    with pytest.raises(FaultError, match="CONTEXT"):
        session.feed([7])
    session.position = golden.position = 11
    check(session, golden, 1)


def test_values_past_a_range_saturate_and_are_counted(start, chat_model):
    def enlarged(model):
        first, *rest = model.blocks
        mlp = replace(first.mlp, norm=first.mlp.norm * np.float32(2.0**70))
        return replace(model, blocks=(first._replace(mlp=mlp), *rest))

    session, golden = start(chat_model(), enlarged, keep="dense")
    assert check(session, golden, 1).saturations == golden.saturations > 0
    assert np.isfinite(session.logits()).all()


@pytest.mark.signoff
@pytest.mark.parametrize("memory", ["reference", "ddr3"])
def test_run_chats_on_either_memory(need_sim, chat_model, text, memory):
    need_sim("compiled", memory=memory)
    settings = {"chat": True, "tokens": 3, "bits": 3, "calibration": text, "build": BUILD}
    golden, rtl = (
        run(chat_model(), prompt="hello", offload="all", **settings, **more)
        for more in ({}, {"backend": "rtl", "memory": memory})
    )
    assert rtl.token_ids == golden.token_ids and np.array_equal(rtl.logits, golden.logits)
    prompt, *later = rtl.as_dict()["steps"]
    assert all(0 < step[key] < prompt[key] for step in later for key in ("cycles", "bytes_read"))
    assert (rtl.saturations, rtl.bits) == (0, golden.bits)


@pytest.mark.signoff
def test_run_fails_if_the_rtl_and_the_golden_model_differ(need_sim, chat_model, monkeypatch):
    need_sim("compiled")
    monkeypatch.setattr(Session, "logits", lambda _: np.zeros(259, np.float32))
    with pytest.raises(CheckError, match="token 1 are not the golden model's"):
        run(chat_model(), prompt="a", offload="all", keep="dense", backend="rtl", build=BUILD)


@pytest.mark.signoff
@pytest.mark.parametrize(
    "changes", [{"pes": 2, "bus_bits": 32, "act_bits": 8}, {"pes": 64, "bus_bits": 256}]
)
def test_other_builds_give_their_golden_logits(start, chat_model, text, changes):
    build = Build(replace(BUILD.config, units=("transformer",), **changes))
    options = {"keep": "4:8", "method": "s-pts+permute", "calibration": text}
    check(*start(chat_model("qwen2"), build=build, **options), 11, 1, 1)
