"""The chat firmware under the sanitizers, on a toy engine that follows a script."""

import io
import os
import random
import select
import subprocess
import zlib
from collections import Counter
from functools import cache

import numpy as np
import pytest
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from fiberloom.base.errors import CheckError, InputError
from fiberloom.host.chat import protocol
from fiberloom.host.chat.link import Board, ChatLink
from fiberloom.host.chat.protocol import BODIES, Kind, Stop, decode_frame, encode_frame
from fiberloom.host.chat.tables import TABLES, TABLES_HEADER, encode_tables
from fiberloom.host.image.file import ImageFile
from fiberloom.host.image.format import HEADER, NETWORK, Contents
from fiberloom.host.image.reader import data_crc
from fiberloom.host.image.sources import driver_sources
from fiberloom.llm.chat.template import read_template
from fiberloom.llm.chat.vocabulary import _BYTES, read_vocabulary
from fiberloom.llm.encoder import Encoder
from fiberloom.spec.config import Config
from fiberloom.verif.sim.firmware import C_FLAGS, RV32_FLAGS

CONFIG = Config()
BASE, HANG, BUS_ERROR, RUN_TICKS = 0x10_0000, 2**32 - 1, 2**32 - 2, 1_000_000
"""As in chat_bench.c."""
START, END, EOS, SAMPLE = range(256, 260)
TILE = 4
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role[0] }}\n{{ m.content | trim }}<e>\n{% endfor %}"
    "{{ '<s>a\n' if add_generation_prompt }}"
)
LOGITS = [2.5, 2.0, 1.0, 1.0, 0.0, -1e-30, -0.75, -3e38]
CANDIDATES = np.array(list(zip(LOGITS, b"abcdefgh", strict=True)), "<f4,<u4")


@cache
def encoder(template=TEMPLATE):
    """A token's id is its byte."""
    core = Tokenizer(models.BPE(_BYTES, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<s>", "<e>", "<eos>", "<sample>", "<unembedded>"])
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", START)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template)
    return Encoder(tokenizer, SAMPLE + 1)


def ids_of(*turns):
    return encoder().plain(encoder().conversation(turns))


@cache
def tables_of(template):
    return encode_tables(
        read_vocabulary(encoder(template), [EOS]), read_template(encoder(template))
    )


def image_of(script, template=TEMPLATE, config=CONFIG, tables=None, **members):
    file, tables = io.BytesIO(), tables or tables_of(template)
    places = {"prefill": 0x100, "prefill_last": 0x200, "decode": 0x300, "tokenizer": 0x1000}
    table = 0x10_0000 + 256 * 7
    network = {
        "name": b"toy",
        "vocabulary": SAMPLE + 1,
        "context": 100,
        "tile": TILE,
        "candidate_count": len(CANDIDATES),
        "candidates": 0x11_0000,
        "logits": 0x12_0000,
        "tokenizer_bytes": len(tables),
        "sample_token": SAMPLE,
        "sample_crc": zlib.crc32(CANDIDATES.tobytes()),
    }
    image = ImageFile(file, BASE)
    image.write_memory(BASE + places["prefill"], CANDIDATES.tobytes())
    image.write_memory(BASE + places["decode"], np.array([len(script), *script], "<u4").tobytes())
    image.write_memory(BASE + places["tokenizer"], tables)
    image.write_memory(BASE + table, NETWORK.encode(network | places | members))
    sizes = {"table": table, "file_bytes": table + NETWORK.size, "memory_bytes": 0x13_0000}
    image.seal(config, {"contents": Contents.MODEL, **sizes})
    return file.getvalue()


class Bench:
    """The firmware's serial line."""

    def __init__(self, command, log):
        self._log = log
        with open(log, "wb") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            self._process = subprocess.Popen(command, bufsize=0, **pipes)
        self.link = ChatLink(self, patience=60)

    def write(self, data):
        self._process.stdin.write(data)

    def read(self, size):
        if not select.select([self._process.stdout], [], [], 0.1)[0]:
            return b""
        data = os.read(self._process.stdout.fileno(), size)
        assert data, self._log.read_text()
        return data

    def typed(self, keys):
        """All that a terminal gets, from the start until the keys have run out."""
        output, _ = self._process.communicate(keys, timeout=300)
        assert self._process.returncode == 0, self._log.read_text()[-3000:]
        return output.decode(errors="replace").replace("\r\n", "\n")

    @property
    def caches(self):
        """What the engine's cache held after each prompt."""
        return [list(map(int, line.split())) for line in self._log.read_text().splitlines()]

    def close(self):
        with self._process:
            self._process.kill()


@pytest.fixture(scope="module")
def command(sanitized):
    sources = driver_sources(CONFIG, chat=True)
    for unused in ("self_test", "example", "float"):
        del sources[f"fiberloom_{unused}.c"]
    return sanitized("chat_bench.c", sources)


@pytest.fixture
def boot(command, tmp_path):
    benches = []

    def start(script=(*b"ok", END), flaw="", image=None, **options):
        (path := tmp_path / "image.bin").write_bytes(image or image_of(script, **options))
        flaw = f"preloaded:{data_crc(path)}" if flaw == "preloaded" else flaw
        path = tmp_path / "absent" if flaw == "card" else path
        benches.append(Bench([*command, path, flaw], tmp_path / f"log{len(benches)}"))
        return benches[-1]

    yield start
    for bench in benches:
        bench.close()


def test_a_conversation_keeps_its_cache(boot):
    bench, seen, progress = boot([*"é🙂!".encode(), END, *b"two", END]), [], []
    assert bench.link.connect() == Board(clock_hz=10_000_000, context=100, candidates=8)
    first = bench.link.ask(" Hi  there\u2003\n", on_token=seen.append, on_progress=progress.append)
    assert first.prompt_ids == ids_of("Hi  there")
    assert (first.text, first.stop_reason, first.token_ids[-1]) == ("é🙂!", "eos", END)
    assert [token.text for token in seen] == ["", "é", "", "", "", "🙂", "!", ""]
    assert progress == list(range(TILE, len(first.prompt_ids), TILE))
    assert first.step_cycles == [RUN_TICKS * (len(progress) + 1)] + [RUN_TICKS] * 7
    assert first.tokens_per_second == 10

    second = bench.link.ask("More", tokens=2)
    assert (second.text, second.stop_reason, second.restarted) == ("tw", "length", False)
    third = bench.link.ask("On")
    assert third.prompt_ids[0] == ord("w")
    bench.link.ask("Anew", fresh=True)
    turns = ["Hi  there", "é🙂!", "More", "tw", "On"]
    assert bench.caches == [*(ids_of(*turns[:count]) for count in (1, 3, 5)), ids_of("Anew")]


def test_raw_text_has_no_template_and_its_own_end(boot):
    bench = boot([*b"a", END, 0xF0, 0x9F, EOS])
    reply = bench.link.ask(" x ", raw=True)
    assert (reply.prompt_ids, reply.text) == ([START, *b" x "], "a\ufffd")
    bench.link.ask("y", raw=True)
    assert bench.caches[1] == [*reply.prompt_ids, *reply.token_ids, *b"y"]
    assert bench.link.ask("z").prompt_ids == ids_of("z")


def test_a_model_with_no_template_takes_only_raw_text(boot):
    with pytest.raises(InputError, match="no chat template"):
        boot(template=None).link.ask("a")
    assert "> a\nok\n[3 tokens" in boot([*b"ok", EOS], template=None).typed(b"a\r")


def test_a_full_context_ends_the_reply_and_the_next_turn_begins_anew(boot):
    bench = boot(b"x", context=20)
    reply = bench.link.ask("a")
    assert (reply.stop_reason, len(reply.prompt_ids + reply.token_ids)) == ("context", 21)
    assert bench.link.ask("b", tokens=1).restarted and bench.caches[1] == ids_of("b")
    exact = bench.link.ask("c" * (21 - len(ids_of("c"))))
    assert (len(exact.prompt_ids), exact.text, exact.stop_reason) == (20, "x", "context")


def test_a_refused_turn_leaves_the_conversation_as_it_was(boot):
    bench = boot()
    bench.link.ask("one")
    for prompt, options, message in (
        ("a" * 200, {}, f"has {len(ids_of('a' * 200))} tokens, and the context holds 100"),
        ("<unembedded>", {}, "no embedding for token 260"),
        ("a" * 4097, {}, "4,097 bytes"),
        ("", {}, "0 bytes"),
        ("\udc80", {}, "not valid UTF-8"),
        ("a", {"tokens": 0}, "--tokens 0"),
        ("a", {"seed": -1}, "--seed -1"),
        ("a", {"temperature": float("nan")}, "--temperature nan"),
        ("a", {"top_k": 9}, "8 candidates"),
    ):
        with pytest.raises(InputError, match=message):
            bench.link.ask(prompt, **options)
    bench.link.ask("two")
    assert bench.caches[1:] == [ids_of("one", "ok", "two")]


@pytest.mark.parametrize("said", [b"", b"so"])
def test_ctrl_c_aborts_the_engine_and_the_next_turn_works(boot, said):
    bench = boot([*b"ok", END, *said, HANG])
    bench.link.ask("one")

    def stop(_):
        bench.link.interrupt()

    hook = {"on_token": lambda token: token.text == "o" and stop(0)} if said else {}
    reply = bench.link.ask("two", **(hook or {"on_prompt": stop}))
    assert (reply.stop_reason, reply.text) == ("interrupted", said.decode())
    assert bench.link.ask("three").text == "ok"
    assert bench.caches[-1] == ids_of("one", "ok", *["two", "so"] * bool(said), "three")


def test_a_keyboard_interrupt_stops_the_engine(boot):
    def press(_):
        raise KeyboardInterrupt

    link = boot([*b"a", HANG, *b"b", END]).link
    with pytest.raises(KeyboardInterrupt):
        link.ask("one", on_token=press)
    assert link.ask("two").text == "b"


@pytest.mark.parametrize(
    ("word", "flaw", "message"),
    [(BUS_ERROR, "", "engine: fault 6 at 0x1234abc0"), (HANG, "impatient", "engine: timed out")],
)
def test_an_engine_that_fails_is_reported_and_the_next_turn_works(boot, word, flaw, message):
    bench = boot([*b"a", word, *b"b", END], flaw)
    with pytest.raises(CheckError, match=message):
        bench.link.ask("one")
    assert bench.link.ask("two").text == "b" and bench.caches[1] == ids_of("one", "a", "two")


@pytest.mark.parametrize(("temperature", "top_k"), [(1.0, None), (0.4, None), (3.0, 4), (9.0, 1)])
def test_draws_follow_the_softmax_of_the_best_logits(boot, temperature, top_k):
    link, count = boot(b"a", context=8000).link, 3000
    options = {"temperature": temperature, "top_k": top_k, "fresh": True}
    text = link.ask("x", tokens=count, **options).text
    weights = np.exp(np.array(LOGITS[:top_k]) / temperature)
    expected, found = count * weights / weights.sum(), Counter(text)
    assert set(found) <= set("abcdefg"[:top_k])
    for letter, mean in zip("abcdefgh", expected, strict=False):
        assert abs(found[letter] - mean) <= 4 * np.sqrt(mean * (1 - mean / count)) + 0.5
    assert link.ask("x", tokens=50, **options).text == text[:50]
    assert (link.ask("x", tokens=50, seed=1, **options).text == text[:50]) == (top_k == 1)


def test_a_terminal_is_enough(boot):
    bench = boot([*b"a\x1b\r\nb", END])
    keys = "Hx\x7fi\x1b[1;5D 日\b\tyou bad \x17\r\ngone\x15lost\x03/new\n\r/tokens 2\rZ\r".encode()
    screen = bench.typed(keys)
    assert bench.caches == [ids_of("Hi \tyou"), ids_of("Z")]
    assert "sample token: ok\ntoy, with a context of 100 tokens" in screen
    assert "> Hx\b \bi 日\b \b\b \b you" in screen and "gone^U\n> lost^C\n> " in screen
    assert "\na\ufffd\nb\n[6 tokens, the first after 0.40 s, then 10.00 a second]\n\n> " in screen
    assert "> Z\na\ufffd\n[2 tokens" in screen and "\x1e" not in screen


@pytest.mark.parametrize(
    ("keys", "answer"),
    [
        (b"caf\xe9\r", "[the prompt is not valid UTF-8]"),
        (b"\xed\xa0\x80\r", "[the prompt is not valid UTF-8]"),
        (b"a" * 4100 + b"\r", "\a\a\a\a\n[the line has more than 4096 bytes]"),
        (b"a" * 200 + b"\r", "tokens, and the context holds 100]"),
        (b"/temperature warm\r", "[no such command"),
        (b"/seed 4294967296\r", "[no such command"),
        (b"/tokens 1.5\r", "[no such command"),
        (b"\x1e01ff\r", "> \n> "),
        (b"/test\r", "/test\n\nfiberloom chat\ntimer"),
    ],
    ids=range(9),
)
def test_bad_typing_gets_an_answer_and_the_next_turn_works(boot, keys, answer):
    bench = boot()
    screen = bench.typed(keys + b"Hi\r")
    assert answer in screen and "> Hi\nok\n" in screen and bench.caches == [ids_of("Hi")]


def test_a_terminals_settings_are_those_of_a_frame(boot):
    reply = boot(b"a").link.ask("x", tokens=40, temperature=1.25, top_k=3, seed=7, raw=True)
    keys = b"/tokens 40\r/temperature 1.25\r/top 3\r/seed  7 \r/raw\rx\r"
    assert f"> x\n{reply.text}\n" in boot(b"a").typed(keys) and set(reply.text) == set("abc")


def test_typing_ahead_is_kept_and_a_flood_is_reported(boot):
    bench = boot([*b"a", HANG, *b"b", END])
    assert "[interrupted]" in bench.typed(b"one\r" + b"x" * 20000 + b"\x03two\r")
    assert bench.caches[1] == ids_of("one", "a", "two")
    bench = boot([HANG, *b"b", END], "impatient")
    assert "timed out]\n\n> two\nb\n" in bench.typed(b"one\rtwo\r")


def flipped(offset):
    image = bytearray(image_of(b"a"))
    image[offset] ^= 1
    return bytes(image)


@pytest.mark.parametrize(
    ("flaw", "image", "message"),
    [
        ("timer", None, "timer: it does not count"),
        ("memory", None, "memory: bit 21 of word 0"),
        ("registers", None, "engine's registers: no engine answers"),
        ("lanes", None, "engine's memory port and lanes: wrong answer"),
        ("card", None, "image: no card"),
        ("", lambda: b"something else", "image: none has been loaded"),
        ("", lambda: image_of(b"a")[:-1000], "image: it is cut short or damaged"),
        ("", lambda: flipped(HEADER.offset("version")), "image: it has version 3"),
        ("", lambda: image_of(b"a", config=Config(pes=8)), "image: another build"),
        ("", lambda: flipped(0x8_0000), "checksum: the image is damaged"),
        ("", lambda: flipped(-NETWORK.size - 1), "checksum: the image is damaged"),
        ("preloaded", lambda: flipped(0x8_0000), "checksum: the image is damaged"),
        ("sample", None, "sample token: wrong answer"),
    ],
)
def test_the_self_test_names_the_part_that_fails(boot, flaw, image, message):
    bench = boot(flaw=flaw, image=image and image())
    with pytest.raises(CheckError, match=f"self-test at {message}"):
        bench.link.ask("a")
    assert f"[{message}" in bench.typed(b"Hi\r") and not bench.caches


def test_a_preloaded_image_skips_only_the_slow_steps(boot):
    screen = boot(flaw="preloaded").typed(b"Hi\r")
    assert "checksum: ok" in screen and "sample token" not in screen and "\nok\n[3" in screen


def frames_in(screen):
    return [decode_frame(part.split("\x1f")[0].encode()) for part in screen.split("\x1e")[1:]]


def test_another_version_of_the_protocol_is_told_apart(boot, monkeypatch):
    bench = boot()
    monkeypatch.setattr(protocol, "PROTOCOL_VERSION", 2)
    frame = encode_frame(Kind.ASK, 5, {}, b"a")
    monkeypatch.undo()
    [answer] = frames_in(bench.typed(frame))
    assert (answer.version, answer.kind, answer.tag) == (1, Kind.FACTS, 5) and not bench.caches
    monkeypatch.setattr("fiberloom.host.chat.link.PROTOCOL_VERSION", 2)
    with pytest.raises(CheckError, match="firmware speaks version 1"):
        boot().link.connect()


def damaged(draw, data):
    at = draw.randrange(len(data))
    stray = bytes(draw.choices(b"0af\x00\xff\x1e\x1f\x1b[", k=draw.randint(0, 2)))
    return data[:at] + stray + data[at + draw.choice((0, 1, 1, 9)) :]


@pytest.mark.parametrize("count", [300, pytest.param(20_000, marks=pytest.mark.signoff)])
def test_no_bytes_on_the_line_upset_the_firmware(boot, count):
    draw, keys, whole = random.Random(0), [], set()
    words = [0, 1, 2, 64, 1000, 2**31, 2**32 - 1]
    typing = [*b"/ seed top temperature 9 . \r \n \x03 \x7f \x17 \x1b [ \xf0 \x9f \xc3".split(b" ")]
    for tag in range(1, count + 1):
        fields = {name: draw.choice(words) for name in BODIES[Kind.ASK].members}
        text = draw.choice([draw.randbytes(draw.randrange(9)), "é<s> a".encode()])
        frame = encode_frame(draw.choice([Kind.ASK] * 6 + [Kind.HELLO]), tag, fields, text)
        sent = damaged(draw, frame) if draw.random() < 0.5 else frame
        whole |= {tag} if frame in sent else set()
        keys += [sent, *draw.choices(typing, k=draw.randrange(6)), b"\x03"]
    keys += [encode_frame(Kind.ASK, 1, {}, b"a" * 5000), encode_frame(Kind.HELLO, count + 1, {})]
    frames = frames_in(boot([*b"a\xc3", 2**31, END, EOS], context=30).typed(b"".join(keys)))
    assert {frame.tag for frame in frames} == {0, *whole, count + 1}
    stops = {frame.fields["stop"] for frame in frames if frame.kind == Kind.END}
    assert {Stop.EOS, Stop.LENGTH, Stop.REFUSED, Stop.DAMAGED} <= stops


@pytest.mark.parametrize("count", [12, pytest.param(600, marks=pytest.mark.signoff)])
def test_no_tables_or_sizes_with_right_checksums_upset_the_firmware(boot, count):
    draw, whole, screens = random.Random(2), np.frombuffer(tables_of(TEMPLATE), "<u4"), set()
    places = whole[TABLES_HEADER.size // 4 :][: 2 * len(TABLES)].reshape(-1, 2).tolist()
    odd = [0, 1, 2, 9, START, SAMPLE + 1, 0xD800, 8192, 2**31, 2**32 - 1]
    keys = "/tokens 3\r/temperature 2\r é<e> \rb\r/raw\rc\rd\r".encode()
    for _ in range(count):
        words, index = whole.copy(), draw.randrange(len(TABLES) - 8, len(TABLES))
        (start, size), place = places[index], TABLES_HEADER.size // 4 + 2 * index
        words[start + draw.randrange(size)] = draw.choice(odd)
        if draw.random() < 0.5:  # The table is some other run of the words, or none.
            start = draw.randrange(len(words))
            words[place : place + 2] = start, draw.choice([0, 30, len(words) - start])
        member = draw.choice(["name", "vocabulary", "context", "tile", "candidate_count"])
        image = image_of([*b"a\xc3", END], tables=words.tobytes(), **{member: draw.choice(odd)})
        screen = boot(image=image, flaw="preloaded").typed(keys)
        screens |= {part for part in ("FAILED", "[the ", " tokens, the first") if part in screen}
        assert screen.endswith("\n> ")
    assert len(screens) == 3


def test_the_firmware_links_for_rv32_with_no_libc_and_no_floats(need_tool, tmp_path):
    for name, text in driver_sources(CONFIG, chat=True).items():
        (tmp_path / name).write_bytes(text)
    flags = ("-Os", "-ffunction-sections", "-nostdlib", "-Wl,--gc-sections,-e,fiberloom_chat")
    sources = [path for path in tmp_path.glob("*.c") if "float" not in path.name]
    gcc = need_tool("riscv-gcc")
    gcc.run(*C_FLAGS, *RV32_FLAGS, *flags, *sources, "-lgcc", cwd=tmp_path, timeout=300)
    program = (tmp_path / "a.out").read_bytes()
    assert b"fiberloom_sample" in program and b"sf3\0" not in program and b"df3\0" not in program
