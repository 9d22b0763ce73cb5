"""A point of the design space, its dense baseline, and what to call it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..base.errors import InputError
from ..golden.methods.grades import Budget
from ..golden.methods.pricing import check_graded_keep
from ..golden.methods.pruning import parse_sparsity
from ..host.limits import check_keep
from ..spec.boards import Board, find_board
from ..spec.config import Config
from ..spec.config_file import parse_settings
from ..spec.graded import UNIT
from ..spec.keep import DECIMAL, Dense, Share, TopN, parse_keep
from ..spec.presets import PRESETS
from ..synth.targets import DEFAULT_TARGET, TARGETS, find_target

_DEFAULT = Config()
_SPARSE_ONLY = ("n", "m", "metadata", "units")
_SHORT = {"act_bits": "A{}", "weight_bits": "W{}", "bus_bits": "{}-bit bus", "metadata": "{}"}


@dataclass(frozen=True)
class Point:
    """A build, the device that it is measured on, and how its jobs prune."""

    config: Config
    target: str | None
    """None if only cycles are measured."""
    keep: str
    weight_sparsity: str | None = None
    budget: Budget | None = None
    """Given if its jobs grade their weights."""
    recipe: str | None = None
    """If the workload is a model, the name of one of the grid's recipes."""

    @property
    def baseline(self) -> "Point":
        """The same lanes, bus and buffers with no sparsity logic. Many points share one."""
        unused = {name: getattr(_DEFAULT, name) for name in _SPARSE_ONLY}
        return Point(replace(self.config, dense_only=True, **unused), self.target, str(Dense()))

    @property
    def pattern(self) -> str:
        return "dense" if self.config.dense_only else f"{self.config.n}:{self.config.m}"

    @property
    def flags(self) -> str:
        """The build flags that make this engine."""
        config = self.config
        words = ["--dense-only" if config.dense_only else f"--pattern {self.pattern}"]
        words.append(f"--pes {config.pes}")
        for name, value in _other_settings(config).items():
            flag = name.replace("_", "-")
            if value == getattr(_DEFAULT, name):
                continue
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                words.append(f"--{flag} {value}")
        if config.units:
            words.append(f"--with {','.join(config.units)}")
        return " ".join(words)


def split_target(settings: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """The settings with any ``board`` and ``width`` spelled out, and the target apart."""
    build = dict(settings)
    if "board" in build:
        board = find_board(str(build.pop("board")))
        if "target" in build:
            raise InputError("a board names its own device: give board or target, not both")
        build = {"preset": board.preset, "target": _target_of(board), **build}
    if "width" in build:
        for name, bits in _widths(build.pop("width")).items():
            if name in build:
                raise InputError(f"width and {name} both set {name}; keep one")
            build[name] = bits
    return build, find_target(str(build.pop("target", DEFAULT_TARGET))).name


def make_point(settings: Mapping[str, Any], *, cycles: bool, area: bool) -> Point:
    """One value of each axis as a point, without what the measurements cannot tell apart."""
    build, target = split_target(settings)
    typed, sparsity = build.pop("keep", None), build.pop("weight_sparsity", None)
    budget = _budget(build.pop("bits", None), build.pop("grade_by", None))
    config = Config(**parse_settings(build))
    native = TopN(config.n, config.m)
    keep = Dense() if budget else native
    if typed is not None:
        keep = parse_keep(str(typed))
        if not isinstance(keep, Share) and not config.dense_only:
            check_keep(keep, config)
    if sparsity is not None:
        sparsity = "".join(str(sparsity).split())
        parse_sparsity(sparsity)
    if budget and not config.dense_only:
        check_graded_keep(keep)
        if sparsity is not None and config.has_sparse_weights:
            raise InputError("weight_sparsity does not go with bits")
        config = replace(config, units=(*config.units, UNIT))
    point = Point(
        config,
        target if area else None,
        str(keep if cycles else native),
        sparsity if cycles and config.has_sparse_weights else None,
        budget if cycles else None,
    )
    return point.baseline if config.dense_only else point


def _budget(bits: Any, way: Any) -> Budget | None:
    if (word := str(bits).strip().lower()) == "none" and bits is not None:
        return None
    if bits is not None and not re.fullmatch(DECIMAL, word):
        raise InputError(f'bits {bits!r}: give a number, or "none" for weights that are not graded')
    return Budget.parse(None if bits is None else float(word), None if way is None else str(way))


def _target_of(board: Board) -> str:
    """The target of the same size. Its package and speed grade may not be the board's."""
    from ..synth.board import board_target  # brings Amaranth in

    device = board_target(board)
    if device.like in TARGETS:
        return TARGETS[device.like].name
    raise InputError(f"no target is like the {device.device} of {board.name}; give a target")


def _widths(value: Any) -> dict[str, int]:
    """No bus is as narrow as an operand, so a bare number has one meaning."""
    word = "".join(str(value).lower().split())
    if word in ("8", "16"):
        return {"act_bits": int(word), "weight_bits": int(word)}
    if word in ("32", "64", "128", "256", "512"):
        return {"bus_bits": int(word)}
    if re.fullmatch(r"a(8|16)w(8|16)|w(8|16)a(8|16)", word):
        bits = dict(re.findall(r"([aw])(\d+)", word))
        return {"act_bits": int(bits["a"]), "weight_bits": int(bits["w"])}
    raise InputError(
        f'width {value!r}: give 8 or 16 for both operands, a pair such as "A16W8", '
        "or a bus of 32, 64, 128, 256 or 512 bits"
    )


def name_points(points: Iterable[Point]) -> dict[Point, str]:
    """Short names, which differ among the points of one device."""
    devices: dict[str | None, list[Point]] = {}
    for point in points:
        devices.setdefault(point.target, []).append(point)
    names = {}
    for peers in devices.values():
        settings = [_other_settings(p.config) for p in peers]
        varied = [key for key in settings[0] if len({each[key] for each in settings}) > 1]
        names |= {
            point: _recipe_name(point, varied, peers) if point.recipe else _name(point, varied)
            for point in peers
        }
    return names


def _name(point: Point, varied: list[str]) -> str:
    words = [point.pattern, *_build_words(point.config, varied)]
    words += [f"+{unit}" for unit in point.config.units]
    if point.keep != (str(Dense()) if point.budget else point.pattern):
        words.append(f"keep {point.keep}")
    if point.weight_sparsity:
        words.append(f"weights {point.weight_sparsity}")
    if point.budget:
        words.append(f"{point.budget.bits:g} bits by {point.budget.by}")
    return ", ".join(words)


def _recipe_name(point: Point, varied: list[str], peers: list[Point]) -> str:
    """The pattern and the units are named only where they differ among one recipe's builds."""
    alike = [peer for peer in peers if peer.recipe == point.recipe]
    shared = set.intersection(*(set(peer.config.units) for peer in alike))
    words = _build_words(point.config, varied)
    words += [f"pattern {point.pattern}"] * any(peer.pattern != point.pattern for peer in alike)
    words += [f"+{unit}" for unit in point.config.units if unit not in shared]
    return f"{point.recipe} on {', '.join(words)}"


def _build_words(config: Config, varied: list[str]) -> list[str]:
    words = [f"{config.pes} PE{'s' if config.pes > 1 else ''}"]
    for key in varied:
        if key in _SHORT and not (config.dense_only and key in _SPARSE_ONLY):
            value = getattr(config, key)
            words.append(_SHORT[key].format("no codec" if value == "none" else value))
    details = _details(config)
    if shown := [f"{key} {value}".lower() for key, value in details.items() if key in varied]:
        presets = (name for name, its in PRESETS.items() if _details(Config(**its)) == details)
        words += [next(presets, ", ".join(shown))] if len(shown) > 1 else shown
    return words


def _other_settings(config: Config) -> dict[str, Any]:
    named = ("n", "m", "pes", "units", "dense_only")
    return {key: value for key, value in config.as_dict().items() if key not in named}


def _details(config: Config) -> dict[str, Any]:
    """The settings that have no short name, where they are not the default."""
    settings = _other_settings(config).items()
    return {k: value for k, value in settings if k not in _SHORT and value != getattr(_DEFAULT, k)}
