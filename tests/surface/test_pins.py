"""Pins what users' programs rely on: Python names, flags, ports, registers and C functions.

``released.txt`` has lines of ``subject: fact fact ...``. A fact is never changed or taken out. To
release new ones: ``python tests/surface/test_pins.py >> tests/surface/released.txt``.
"""

import argparse
import inspect
import pkgutil
import re
import textwrap
from dataclasses import fields, is_dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from fiberloom import api
from fiberloom.api.sparsity import Options as SparsityOptions
from fiberloom.cli import main
from fiberloom.hw.export.design import Design
from fiberloom.llm.dropin import Sparsified
from fiberloom.spec import descriptor
from fiberloom.spec.boards import BOARDS
from fiberloom.spec.c_header import render_header
from fiberloom.spec.config import UNITS, Config
from fiberloom.spec.kinds import KINDS
from fiberloom.spec.presets import PRESETS, preset_settings
from fiberloom.spec.registers import REGISTERS, Fault
from fiberloom.synth.flow import Options as SynthOptions
from fiberloom.synth.targets import TARGETS
from fiberloom.verif.sim.conditions import Conditions

ROOT = Path(__file__).parents[2]

# The fields of a result are public. Of other members, only these are.
MEMBERS = {
    "AsyncDriver": ["__init__", "start", "load_weights", "linear", "compress", "einsum"],
    "Build": ["with_units", "as_dict"],
    "Config": ["hash", "as_dict"],
    "Conversation": ["ask"],
    "Device": [
        *("memory", "read_register", "write_register", "read_memory", "write_memory"),
        *("wait", "close"),
    ],
    "Driver": ["__init__", "load_weights", "linear"],
    "Generation": ["token_ids", "cost"],
    "Scoreboard": ["__init__", "linear", "check_linear", "compress", "einsum"],
    "Sparsified": ["density", "counters", "decoder_counters", "remove"],
}
INTERNAL = {
    "Build": {"sources"},
    "Driver.linear": {"corrections", "requantise", "tiling", "grading"},
    "Run": {"tiling"},
    "resolve_build": {"defaults"},
}

# Names outside api/ that the manual's examples use, with the arguments or fields that they show.
SHOWN = {
    "golden.cycles.predict": "config work keep memory kept",
    "golden.cycles.Memory": "latency",
    "golden.cycles.Prediction": "counters tiling",
    "golden.cycles.Prediction.cycles": "",
    "golden.energy.estimate_energy": "",
    "golden.tensor.Tensor": "levels values",
    "golden.tensor.Tensor.pack": "array formats ranks",
    "spec.boards.Board": "name platform mhz preset programmer held_high ram_bytes baud",
    "spec.config.Config": "pes",
    "spec.keep.TopN": "n m",
    "spec.tiling.Workload": "tokens inputs outputs density",
    "verif.benches.__main__": "",
    "verif.signoff.__main__": "",
}


def public_names():
    for found in pkgutil.iter_modules(api.__path__):
        module = import_module(f"fiberloom.api.{found.name}")
        for name in getattr(module, "__all__", ()):
            yield found.name, name, getattr(module, name)


def parameters(function):
    for place, item in enumerate(inspect.signature(function).parameters.values()):
        marks = {item.POSITIONAL_OR_KEYWORD: f"{place}.", item.VAR_POSITIONAL: "*"}
        default = "" if item.default is item.empty else f"={item.default!r}"
        if item.kind != item.VAR_KEYWORD:
            yield item.name, f"{marks.get(item.kind, '')}{item.name}{default}"


def python_facts(name, thing):
    if inspect.isroutine(thing):
        facts = dict(parameters(thing))
    elif is_dataclass(thing):
        facts = {field.name: field.name for field in fields(thing)}
    elif inspect.isclass(thing) and issubclass(thing, Exception):
        facts = {base: base.__name__ for base in thing.__mro__[1:-2]}
        if hasattr(thing, "exit_code"):
            facts["exit_code"] = f"exit_code={thing.exit_code}"
    else:
        facts = {}
    return ["exists", *(fact for key, fact in facts.items() if key not in INTERNAL.get(name, ()))]


def python():
    for module, name, thing in [*public_names(), ("sparsify", "Sparsified", Sparsified)]:
        yield f"{module}.{name}", python_facts(name, thing)
        for member in MEMBERS.get(name, ()):
            own = f"{name}.{member}"
            yield f"{module}.{own}", python_facts(own, getattr(thing, member))
    yield "keywords of a build", [fact for _, fact in parameters(Config)]
    yield "keywords of models", SparsityOptions.__annotations__
    yield "keywords of synth", [fact for _, fact in parameters(SynthOptions)]
    yield "keywords of open_device", [field.name for field in fields(Conditions)]


def shown():
    for name, words in SHOWN.items():
        if name.endswith("__main__"):  # Importing one would run it.
            yield name, ["exists"] * bool(find_spec(f"fiberloom.{name}"))
        else:
            facts = python_facts(name, pkgutil.resolve_name(f"fiberloom.{name}"))
            wanted = {"exists", *words.split()}
            yield name, [fact for fact in facts if re.search(r"[a-z_]+", fact)[0] in wanted]


def command_line():
    for name in main.COMMANDS:
        commands = next(
            a for a in main._parser(name)._actions if isinstance(a, argparse._SubParsersAction)
        )
        actions = commands.choices[name]._actions
        yield f"fiberloom {name}", [flag for action in actions for flag in action.option_strings]
    hashes = (f"{name}={Config(**preset_settings(name)).hash:08x}" for name in PRESETS)
    yield "presets", hashes
    yield "boards", BOARDS
    yield "targets", TARGETS


def hardware():
    top = Design(Config()).verilog().partition("module fiberloom (")[2].partition("endmodule")[0]
    ports = re.findall(r"^  (input|output) +(?:wire|reg) +(\[\d+:0\] )?(\w+)", top, re.MULTILINE)
    yield "ports", [f"{name}={way}{bits.strip()}" for way, bits, name in ports]
    for name, register in REGISTERS.items():
        places = [f"{field.name}={field.low}+{field.width}" for field in register.fields]
        yield f"register {name}", [f"{register.offset:#x}", register.access, *places]
    yield "faults", [f"{fault.name}={fault.value}" for fault in Fault]
    yield "descriptor", [f"tag={descriptor.DESCRIPTOR_TAG:#x}"]
    for kind in KINDS:
        subject = kind.structure.replace("_", " ")
        for field in kind.fields if kind.unit else kind.all_fields:
            values = (f"{field.name}.{value.name}={value.value}" for value in field.values or ())
            yield subject, [f"{field.name}={field.offset}+{field.size}", *values]


def firmware():
    header = render_header(Config(units=UNITS), "fiberloom")
    yield "fiberloom.h", re.findall(r"^#define FIBERLOOM_(\w+)", header, re.MULTILINE)
    for name in (
        "fiberloom_driver.h",
        "fiberloom_image.h",
        "fiberloom_model.h",
        "fiberloom_chat.h",
    ):
        [path] = (ROOT / "host/firmware").rglob(name)
        text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
        prototypes = re.findall(r"^\w[\w *]*\bfiberloom_\w+\([^)]*\)(?=;)", text, re.MULTILINE)
        yield name, ["~".join(prototype.split()) for prototype in prototypes]
        yield name, re.findall(r"^ +FIBERLOOM_(\w+)", text, re.MULTILINE)


def current():
    groups = (*python(), *shown(), *command_line(), *hardware(), *firmware())
    return list(dict.fromkeys((subject, fact) for subject, facts in groups for fact in facts))


def released():
    lines = (line.split(": ") for line in (ROOT / "tests/surface/released.txt").open())
    return {(subject, fact) for subject, facts in lines for fact in facts.split()}


@pytest.fixture(scope="module")
def facts():
    return set(current())


def test_all_that_was_released_still_stands(facts):
    assert not sorted(released() - facts), "these would break users' programs"


def test_all_that_is_public_is_pinned(facts):
    assert not sorted(facts - released()), "make these private, or release them: see this file"


def test_the_manual_lists_every_public_name():
    rows = re.findall(r"^\| `(\w+)` \|(.*)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    listed = {(module, name) for module, row in rows for name in re.findall(r"`(\w+)", row)}
    assert not {(module, name) for module, name, _ in public_names()} - listed


def test_all_that_the_manuals_examples_import_or_run_is_pinned():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    imports = re.findall(r"^from fiberloom\.(?:api\.)?(\S+) import (.+)$", text, re.MULTILINE)
    used = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    used |= {f"{name}.__main__" for name in re.findall(r"^python -m fiberloom\.(\S+)", text, re.M)}
    assert len(used) > 15
    assert not used - {subject for subject, _ in released()}


if __name__ == "__main__":
    old, new = released(), {}
    for subject, fact in current():
        if (subject, fact) not in old:
            new.setdefault(subject, []).append(fact)
    for subject, words in new.items():
        start = f"{subject}: "
        indents = {"initial_indent": start, "subsequent_indent": start}
        whole = {"break_long_words": False, "break_on_hyphens": False}
        print(textwrap.fill(" ".join(words), 100, **indents, **whole))
