"""The JSON description of a generated design: what ``generate`` writes and ``--build`` reads."""

import hashlib
import json
from dataclasses import asdict, dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import read_text
from ..base.json_text import parse_json
from ..base.versions import check_version
from . import descriptor, registers
from .config import Config
from .indexing import structures_of
from .kinds import kinds_of, operations_of
from .names import check_name

DESCRIPTION_FORMAT = "fiberloom-build"
DESCRIPTION_VERSION = 1
MAX_DESCRIPTION_BYTES = 1 << 20

_VERSIONS = {
    "version": DESCRIPTION_VERSION,
    "register_map_version": registers.REGISTER_MAP_VERSION,
    "descriptor_version": descriptor.DESCRIPTOR_VERSION,
}

_DERIVED = (
    "beat_bytes",
    "act_bytes",
    "band",
    "chunk_bytes",
    "row_bytes",
    "rows_per_word",
    "tile_slots",
    "max_slots",
    "max_table_slots",
    "accumulator_bits",
    "sum_bytes",
    "code_bits",
)
_KEYS = {"band": "window"}
"""The stored key of a size, where it is not the size's name."""


@dataclass(frozen=True)
class Description:
    """The part of a description that a later command needs."""

    name: str
    config: Config
    verilog_sha256: str
    kinds: tuple[str, ...]
    """The names of the kinds of job that the design runs."""


def verilog_digest(verilog: str) -> str:
    return hashlib.sha256(verilog.encode()).hexdigest()


def derived_values(config: Config) -> dict[str, int]:
    """The sizes that follow from a config and that a driver needs to lay out a job."""
    return {_KEYS.get(name, name): getattr(config, name) for name in _DERIVED}


def named_values(field: descriptor.Field, config: Config) -> list[IntEnum]:
    """The values of a field that have names. Those of ``operation`` include plugged units'."""
    plugged = operations_of(config) if field.name == "operation" else ()
    return list(dict.fromkeys((*(field.values or ()), *plugged)))


def render_description(config: Config, name: str, verilog: str) -> str:
    constants = registers.build_registers(config)
    description = {
        "format": DESCRIPTION_FORMAT,
        **_VERSIONS,
        "name": name,
        "hash": f"{config.hash:08x}",
        "verilog_sha256": verilog_digest(verilog),
        "config": config.as_dict(),
        "derived": derived_values(config),
        "registers": [
            {**asdict(register), "constant": constants.get(register.name)}
            for register in registers.REGISTERS.values()
        ],
        "faults": [
            {"name": fault.name.lower(), "code": fault.value, "doc": meaning}
            for fault, meaning in registers.FAULT_MEANINGS.items()
        ],
        **{
            structure: {
                "bytes": descriptor.DESCRIPTOR_BYTES,
                "tag": descriptor.DESCRIPTOR_TAG,
                "fields": [_describe_field(field, bits, config) for field, bits in layout.items()],
            }
            for structure, layout in structures_of(config).items()
        },
    }
    return json.dumps(description, indent=2, ensure_ascii=False) + "\n"


def _describe_field(field: descriptor.Field, bits: range, config: Config) -> dict[str, Any]:
    values = {value.name.lower(): value.value for value in named_values(field, config)} or None
    implemented = {"low": bits.start, "width": len(bits)}
    return {**asdict(field), "values": values, "implemented_bits": implemented}


def read_description(path: Path) -> Description | None:
    """The description in ``path``, or None if the file is some other JSON."""
    text = read_text(path, max_bytes=MAX_DESCRIPTION_BYTES)
    try:
        data = parse_json(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != DESCRIPTION_FORMAT:
        return None
    again = "run `fiberloom generate` again"
    try:
        for key, newest in _VERSIONS.items():
            check_version(data.get(key), newest, key)
    except InputError as error:
        raise InputError(f"{path}: {error}; {again}") from None
    try:
        for key, kind in (("name", str), ("verilog_sha256", str), ("config", dict)):
            if not isinstance(data[key], kind):
                raise InputError(f'"{key}" must be {"a string" if kind is str else "an object"}')
        check_name(data["name"])
        config = Config(**data["config"])
        if data["hash"] != f"{config.hash:08x}":
            raise InputError("its config does not match its hash")
        kinds = tuple(kind.name for kind in kinds_of(config) if kind.structure in data)
        return Description(data["name"], config, data["verilog_sha256"], kinds)
    except KeyError as error:
        raise InputError(f"{path} lacks the key {error}; {again}") from None
    except (TypeError, InputError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}); {again}") from None


def runs_kind(verilog: Path | None, kind: descriptor.JobKind) -> bool:
    """False if the description beside ``verilog`` was written before its unit had this job."""
    path = verilog and verilog.with_suffix(".json")
    description = read_description(path) if path and path.is_file() else None
    return description is None or kind.name in description.kinds
