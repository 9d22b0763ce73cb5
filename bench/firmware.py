"""The size and the speed of the C driver on RV32.

    python bench/firmware.py

Rewrites the tables of ``docs/firmware.md``. Exits with 1 if a result differs from Python's.
"""

import argparse
import zlib
from collections.abc import Container
from pathlib import Path

import numpy as np
from _pages import DOCS, Rows, markdown, rewrite

from fiberloom.api.build import resolve_build
from fiberloom.api.pack import pack
from fiberloom.base import tools
from fiberloom.base.scratch import scratch_folder
from fiberloom.golden.layer import linear
from fiberloom.golden.quantise import quantise
from fiberloom.host.chat.tables import encode_tables
from fiberloom.host.files import bundled
from fiberloom.host.image.sources import driver_sources
from fiberloom.llm.chat.vocabulary import read_vocabulary
from fiberloom.llm.checkpoint import Checkpoint
from fiberloom.spec.keep import TopN
from fiberloom.verif.devices import open_device
from fiberloom.verif.sim.firmware import C_FLAGS, RV32_FLAGS
from fiberloom.verif.sim.rv32 import ENGINE, Rv32, binutil

PARTS = ("driver", "self_test", "image", "float", "model")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "What is the capital of France?"

RAM, X, Y, IMAGE, END = 0x8000_0000, 0x8000_8000, 0x8000_9000, 0x8001_0000, 0x8005_0000
LINK = ("-ffreestanding", "-Os", "-nostdlib", "-ffunction-sections", "-Wl,--gc-sections")
LINKER_SCRIPT = Path(__file__).parents[1] / "examples/firmware/link.ld"
ONE_TOKEN = f"""
#include "fiberloom_image.h"
static uint32_t get(void *to, uint32_t at) {{ return ((volatile uint32_t *)to)[at / 4]; }}
static void put(void *to, uint32_t at, uint32_t it) {{ ((volatile uint32_t *)to)[at / 4] = it; }}
static uint32_t never(void *to) {{ return 0; }}
int run(void)
{{
    static const struct fiberloom_port port = {{(void *){ENGINE}, 1, get, put, never}};
    static const struct fiberloom_memory memory = {{(void *){IMAGE}u, {IMAGE}u, {END - IMAGE}}};
    struct fiberloom_engine engine;
    struct fiberloom_image image;
    return fiberloom_init(&engine, &port) || fiberloom_open(&image, &engine, &memory) ||
           fiberloom_linear(&image, fiberloom_layer_at(&image, 0), (void *){X}u, 1, (void *){Y}u);
}}
"""
START = """
__attribute__((naked, section(".start"))) void start(void)
{
    __asm__("la sp, stack_top; call run; 1: j 1b");
}
"""
ENCODING, TABLES, TABLES_END = 0x8001_0000, 0x8004_0000, 0x8020_0000
ONE_CALL = f"""
#include "fiberloom_sample.h"
#include "fiberloom_tokenizer.h"
#define INPUT ((const void *){X}u)
static uint32_t encode(size_t count)
{{
    struct fiberloom_tokenizer tokenizer;
    struct fiberloom_encoding *encoding = (void *){ENCODING}u;
    fiberloom_tokenizer_open(&tokenizer, (void *){TABLES}u, {TABLES_END - TABLES});
    fiberloom_encode(&tokenizer, INPUT, count, encoding);
    return encoding->count;
}}
static const struct fiberloom_sampling WARM = {{1000}};
uint32_t run(void) {{ return CALL; }}
"""


def sizes(gcc: tools.Tool, folder: Path) -> Rows:
    yield "File", "Code and constants", "Variables", "Largest stack frame"
    for part in PARTS:
        source = folder / f"fiberloom_{part}.c"
        flags = (*C_FLAGS, *RV32_FLAGS, "-Os", "-fstack-usage", "-c")
        gcc.run(*flags, source.name, cwd=folder, timeout=120)
        report = binutil("size").run(source.with_suffix(".o"), timeout=60)
        code, data, zeroed = map(int, report.splitlines()[1].split()[:3])
        frames = [
            line.split("\t")[1] for line in source.with_suffix(".su").read_text().splitlines()
        ]
        yield f"`{source.name}`", code, data + zeroed, max(map(int, frames))
    gcc.run(
        *RV32_FLAGS,
        *LINK,
        "-Wl,-e,fiberloom_chat",
        "-fstack-usage",
        *c_files(folder),
        "-lgcc",
        cwd=folder,
        timeout=120,
    )
    code, data, zeroed = map(int, binutil("size").run(folder / "a.out", timeout=60).split()[6:9])
    usages = [line for path in folder.glob("*.su") for line in path.read_text().splitlines()]
    yield (
        "The chat firmware, linked",
        code,
        data + zeroed,
        max(int(u.split("\t")[1]) for u in usages),
    )


def c_files(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("fiberloom_*.c"))


def build_program(gcc: tools.Tool, folder: Path, main: str) -> Path:
    (folder / "main.c").write_text(main + START)
    place = ("-T", LINKER_SCRIPT, f"-Wl,--defsym=RAM={RAM},--defsym=IMAGE={X}")
    gcc.run(
        *RV32_FLAGS, *LINK, *place, "main.c", *c_files(folder), "-lgcc", cwd=folder, timeout=120
    )
    return folder / "a.out"


def instructions(gcc: tools.Tool, folder: Path, x: np.ndarray, w: np.ndarray) -> int:
    """How many instructions a program takes that runs the one token ``x`` through ``w``."""
    build = resolve_build()
    pack(x, w, base=IMAGE, out=folder, build=build)
    program = build_program(gcc, folder, ONE_TOKEN)
    with open_device(build, "compiled", memory_base=RAM, memory_bytes=END - RAM) as device:
        cpu = Rv32(program, device)
        cpu.write(IMAGE, (folder / "image.bin").read_bytes())
        cpu.write(X, x.tobytes())
        failed = cpu.run()
    (x_ints, x_scale), (w_ints, w_scale) = quantise(x, 8), quantise(w, 8)
    sums = linear(x_ints, w_ints, keep=TopN(8, 16), act_bits=8).astype("f")
    expected = sums * w_scale.astype("f") * x_scale.astype("f")
    if failed or cpu.read(Y, expected.nbytes) != expected.tobytes():
        raise SystemExit("fiberloom_linear differs from numpy")
    return cpu.instructions


def speed(gcc: tools.Tool, folder: Path) -> Rows:
    """Each cost is the difference between two runs, on two sizes of the bundled layer."""
    x, w = (operand.astype("f") for operand in bundled.load())
    base, more_inputs, more_outputs = (
        instructions(gcc, folder, x[-1:, :inputs], w[:outputs, :inputs])
        for inputs, outputs in ((64, 16), (576, 16), (64, 528))
    )
    yield "Work", "Instructions"
    yield "`fiberloom_linear`, for each input", round((more_inputs - base) / 512)
    yield "The same, for each output", round((more_outputs - base) / 512)
    yield from chat_speed(gcc, folder)


def chat_speed(gcc: tools.Tool, folder: Path) -> Rows:
    encoder = Checkpoint(MODEL).encoder
    tables = encode_tables(read_vocabulary(encoder, ()), None)

    def count(call: str, data: np.ndarray, expected: Container[int]) -> int:
        program = build_program(gcc, folder, ONE_CALL.replace("CALL", call))
        memory = {"memory_base": RAM, "memory_bytes": TABLES_END - RAM}
        with open_device(resolve_build(), "compiled", **memory) as device:
            cpu = Rv32(program, device)
            cpu.write(TABLES, tables)
            cpu.write(X, data.tobytes())
            if cpu.run() not in expected:
                raise SystemExit(f"{call} differs from Python")
        return cpu.instructions

    text, tokens = encoder.conversation([PROMPT]), len(encoder.chat(PROMPT))
    points = np.array(list(map(ord, text)), "<u4")
    yield (
        f"Tokenising a {tokens}-token prompt for SmolLM2",
        count(f"encode({len(text)})", points, [tokens]),
    )
    candidates = np.array([(9 - id / 16, id) for id in range(64)], "<f4,<u4")
    yield (
        "A draw from 64 candidates",
        count("fiberloom_sample(INPUT, 64, &WARM, 0)", candidates, range(64)),
    )
    call = f"fiberloom_crc_words(0, (void *){TABLES}u, 1 << 18)"
    yield (
        "The checksum, for each KiB",
        round(count(call, points, [zlib.crc32(tables[: 1 << 20])]) / 1024),
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    gcc = tools.require("riscv-gcc")
    with scratch_folder() as folder:
        for name, source in driver_sources(resolve_build().config, chat=True).items():
            Path(folder, name).write_bytes(source)
        table = markdown(sizes(gcc, Path(folder)))
        rewrite(DOCS / "firmware.md", "speed", markdown(speed(gcc, Path(folder))))
    flags = " ".join(RV32_FLAGS)
    text = f"Bytes for the default build, from GCC {gcc.version} with `{flags} -Os`:\n\n{table}"
    rewrite(DOCS / "firmware.md", "sizes", text)


if __name__ == "__main__":
    main()
