"""A sample and a reader for each kind of text file, and the bounds that fuzzing holds them to.

Each case has its own seed, which a failure names. Sign-off runs many more of them.
"""

import json
import random
import re
import resource
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import psutil
import pytest

from fiberloom.api.build import Build
from fiberloom.api.results import plain
from fiberloom.base.errors import InputError
from fiberloom.base.files import read_text
from fiberloom.golden.energy import read_energy_table
from fiberloom.golden.methods.grades import Grades, Levels, Part
from fiberloom.golden.methods.plan import HEAD, AbsoluteShare, Method, Plan
from fiberloom.host.files.model_config import read_model
from fiberloom.host.files.recipe import Entry, Recipe, read_recipe
from fiberloom.host.files.sparse import read_operand
from fiberloom.llm.task_files import read_items
from fiberloom.soc.folder import MANIFEST, read_manifest
from fiberloom.spec.config import Config
from fiberloom.spec.config_file import parse_settings, read_settings
from fiberloom.spec.description import read_description, render_description
from fiberloom.spec.graded import Fixed, Ranks
from fiberloom.spec.keep import Dense, TopN
from fiberloom.sweep.grid import read_grid
from fiberloom.sweep.quality import read_quality

CASES = [60, pytest.param(1000, marks=pytest.mark.signoff)]
HANG_SECONDS = 10
"""Of processor time, on a case that takes milliseconds."""
SPARE_MEMORY = 1 << 30
LONGEST_MESSAGE = 2000


@dataclass(frozen=True)
class Kind:
    name: str
    sample: str
    read: Callable
    """From a path to plain data."""


def _json(**members):
    return json.dumps(members) + "\n"


def _tasks(task, **item):
    return Kind(f"{task}.jsonl", 2 * _json(**item), lambda path: read_items(path, task)[0])


def _operand(path):
    return plain(read_operand(path))


def _recipe(path):
    recipe = read_recipe(path)
    return replace(recipe, build=Config(**parse_settings(recipe.build)).as_dict()).to_json()


def _model(path):
    """Less the file's own name and words."""
    return plain(replace(read_model(path), name="", settings={}))


_VECTORS = {"order": np.array([2, 0, 3, 1]), "factor": np.float32([1, 0.5, 0, 0.25])}
_PLAN = Plan(
    keep=TopN(1, 4), decode_keep=Dense(), method=Method.parse("fisher+permute"), **_VECTORS
)
_RECIPE = Recipe(
    model="1",
    fingerprint="00",
    build={"pattern": "16:32", "act_bits": 16, "with": ["corrections"]},
    matrices={"0": Entry((2, 4), _PLAN, 0.25), "1": Entry((6, 4), Plan(keep=TopN(3, 4)))},
)
_SHARES = (1, 0.75, 0.5, 0)
_GRADED_PLAN = Plan(
    keep=AbsoluteShare(75, 0.125),
    method=Method.parse("fisher+s-pts+ls+permute"),
    shift=np.float32([0.5, 0, -1, 2]),
    output_scale=np.float32([1, 1.25]),
    output_bias=np.float32([0, -0.5]),
    grades=Grades(
        (Part(2, Levels((0.25, 0.5, 1, 2)), _SHARES),), np.float32([1, 2]), whole_first=True
    ),
    **_VECTORS,
)
_HEAD_PARTS = Part(64, Ranks((4, 3, 2, 0), 4), _SHARES), Part(1, Fixed(2), (1, 0, 0, 0))
_HEAD_PLAN = Plan(keep=TopN(3, 4), grades=Grades(_HEAD_PARTS, common_row=np.float32([1, 0, 0, 2])))
_GRADED_RECIPE = replace(
    _RECIPE, matrices={"0": Entry((2, 4), _GRADED_PLAN), HEAD: Entry((65, 4), _HEAD_PLAN)}
)
_BUILD = json.loads(render_description(Config(), "mine", ""))
_CONFIG = 'version = 1\npattern = "2:4"\npes = 8\nmetadata = "index"\nwith = ["algebra"]\n'
_GRID = """version = 1
pattern = ["2:4", "8:16"]
keep = ["2:4", "50%"]
measure = ["cycles", "fmax"]
seeds = [1, 5]
quality = ["1"]
[workload]
tokens = [1, 64]
storage = "bitmask"
[limits]
layer_error = 0.3
[[grid]]
target = "ecp5-25f"
width = "a16w8"
[[grid]]
with = "sparse-weights"
weight_sparsity = "75%"
"""
_ENERGY = """version = 1
[picojoules]
flip_flop = 0.5
[cpu]
name = "486"
multiplies_per_second = 1e7
watts = 5
"""
_SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 99}
_HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
_MATRIX = "%%MatrixMarket matrix {}\n% naïve\n{}"

KINDS = {
    "config": Kind("a.toml", _CONFIG, lambda path: Config(**read_settings(path)).as_dict()),
    "grid": Kind("a.toml", _GRID, lambda path: plain(read_grid(path))),
    "energy": Kind("a.toml", _ENERGY, lambda path: plain(read_energy_table(path))),
    "recipe": Kind("a.json", _RECIPE.to_json(), _recipe),
    "graded recipe": Kind("a.json", _GRADED_RECIPE.to_json(), _recipe),
    "soc": Kind(
        MANIFEST,
        _json(version=1, model="1", token_cycles=2000),
        lambda path: plain(read_manifest(path.parent)),
    ),
    "llama": Kind("config.json", _json(model_type="llama", **_SIZES, **_HEADS), _model),
    "gemma": Kind("config.json", _json(model_type="gemma3", text_config=_SIZES | _HEADS), _model),
    "build": Kind(
        "a.json",
        _json(**{key: _BUILD[key] for key in list(_BUILD)[:8]}),
        lambda path: plain(read_description(path)),
    ),
    "scores": Kind(
        "a.json",
        _json(
            **{"model": "1", "sparsity": "8:16 act, weights 2:4 by magnitude", "tokens": 512},
            **{"arithmetic": "float", "perplexity": 21.5, "density": 0.25},
            **{"tasks": {"piqa": {"accuracy": 0.5}}, "build": Build().as_dict()},
        ),
        lambda path: plain(read_quality([path])),
    ),
    "coordinates": Kind(
        "a.mtx",
        _MATRIX.format("coordinate real symmetric", "3 3 3\n1 1 1.5\n3 1 -2e1\n3 2 4\n"),
        _operand,
    ),
    "array": Kind("a.mtx", _MATRIX.format("array integer general", "2 2\n1\n0\n-3\n4\n"), _operand),
    "frostt": Kind("a.tns", "# shape 2 3 5\n1 1 1 2.5\n2 3 4 -1\n", _operand),
    "frostt with a header": Kind("a.tns", "3 2\n2 3 5\n1 1 1 2\n2 3 4 -1\n", _operand),
    "text": Kind("a.txt", "The naïve loom\n\nweaves.\n", read_text),
    "plain tasks": _tasks("piqa", query="1 + 1", choices=["2", "3"], gold=1),
    "boolq": _tasks("boolq", passage="1", question="2", label=1),
    "arc": _tasks(
        "arc_easy", question="1", choices={"text": ["2", "3"], "label": ["1", "2"]}, answerKey="2"
    ),
    "winogrande": _tasks("winogrande", sentence="1 _ 2", option1="3", option2="4", answer="2"),
}


@pytest.fixture(scope="session")
def kinds():
    return KINDS


@pytest.fixture(params=KINDS)
def kind_name(request):
    return request.param


@pytest.fixture
def read_as(tmp_path):
    """``read_as(kind_name, content)`` saves text or bytes, and gives what its reader returns."""

    def read(name, content):
        path = tmp_path / KINDS[name].name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return KINDS[name].read(path)

    return read


class Unbounded(BaseException):
    pass


@pytest.fixture
def bounded():
    """``bounded(call)`` gives its value or its ``InputError``, and fails on anything else."""

    def give_up(*_):
        raise Unbounded

    def run(call, what="", refusal=InputError):
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            with warnings.catch_warnings(action="error"):
                warnings.simplefilter("ignore", DeprecationWarning)  # which users are not shown
                return call()
        except refusal as error:
            assert 10 < len(str(error)) <= LONGEST_MESSAGE, what
            return error
        except (Exception, Unbounded) as error:
            pytest.fail(f"{error!r:.200} on {what:.1500}")
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    handler = signal.signal(signal.SIGVTALRM, give_up)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    with suppress(ValueError):  # macOS sets no such limit
        most = psutil.Process().memory_info().vms + SPARE_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (most, limits[1]))
    yield run
    resource.setrlimit(resource.RLIMIT_AS, limits)
    signal.signal(signal.SIGVTALRM, handler)


@pytest.fixture(params=CASES)
def fuzz(bounded, request):
    """``fuzz(parse, draw)`` runs ``parse(draw(rng))`` for each seed, and gives the refusals."""

    def run(parse, draw, refusal=InputError):
        refusals = []
        for seed in range(request.param):
            case = draw(random.Random(seed))
            outcome = bounded(lambda case=case: parse(case), f"seed {seed}: {case!r}", refusal)
            if isinstance(outcome, refusal):
                refusals.append(str(outcome))
        assert refusals
        return refusals

    return run


_TOKEN = re.compile(r'"[^"\n]*"|[\w.]+|\s+|.')
_VALUES = (
    *"0 -1 1 2 3 0.5 1e999 -1e308 1e-320 nan inf NaN Infinity true null".split(),
    *"[] {} [[]] [1] [0,0]".split(),
    *('""', '"x"', '"\\u0000"', '"\\ud800"', '"٣"', '"²"', '"~no/x"', '{"a":1}', "{a=1}"),
    *("1979-05-27", "07:32:00", "2147483647", "9223372036854775807", "9" * 30, "9" * 400),
    *("9" * 5000, "0x" + "f" * 5000, "[" * 200 + "]" * 200),
)
_MARKS = (*"\n\t ,:=%#+-.eD[]{}\"'\\\0\x0c\x1c\x85\xa0\ufeff²٣İ", "->", "\n\n")


@pytest.fixture(scope="session")
def mutate_text():
    """Mostly swaps a value for an awkward one, which gets past the syntax."""

    def mutate(rng, text):
        tokens = _TOKEN.findall(text)
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            words = [i for i, token in enumerate(tokens) if re.match(r'["\d]', token)]
            place, other = (rng.randrange(len(tokens)) for _ in range(2))
            match rng.randrange(10):
                case 0:
                    tokens[place] = ""
                case 1:
                    tokens[place] += rng.choice(_MARKS)
                case 2:
                    tokens[place] = tokens[other]
                case 3:
                    tokens[place:place] = tokens[other : other + rng.randrange(12)]
                case 4:
                    del tokens[place + 1 : other]
                case 5:
                    tokens[place] = tokens[place][:-1] + rng.choice(_MARKS) + tokens[place][-1:]
                case _:
                    tokens[rng.choice(words or [place])] = rng.choice(_VALUES)
        return "".join(tokens)

    return mutate


@pytest.fixture(scope="session")
def mutate_bytes():
    def mutate(rng, data):
        data = bytearray(data)
        for _ in range(rng.choice([1, 1, 2, 4])):
            place, size = rng.randrange(len(data) or 1), rng.choice([1, 1, 2, 4, 8])
            match rng.randrange(8):
                case 0:
                    del data[place:]
                case 1:
                    del data[place : place + size]
                case 2:
                    data[place:place] = rng.randbytes(size)
                case 3:
                    data[place : place + size] = rng.choice([b"\0", b"\x7f", b"\xff"]) * size
                case 4:
                    data[place : place + size] = rng.randbytes(size)
                case _ if data:
                    data[place] ^= 1 << rng.randrange(8)
        return bytes(data)

    return mutate
