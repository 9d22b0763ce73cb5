"""``soc``: from a language model to an SoC that chats, as a simulation and as a bitstream."""

import json
import logging
import shutil
from dataclasses import dataclass
from math import prod
from pathlib import Path
from statistics import fmean
from typing import Any, Unpack

from ..base.errors import InputError, writing
from ..base.files import StrPath, make_folder, read_text, remove_files, write_files
from ..base.outputs import check_outputs
from ..base.scratch import scratch_folder
from ..base.tools import require
from ..host.image.sources import driver_sources
from ..soc.folder import (
    BITSTREAM,
    BOOT_FILE,
    LOGS,
    MANIFEST,
    REPORT,
    ROUTED_FILES,
    SIMULATED,
    VERSION,
)
from ..soc.generate import gateware, require_litex
from ..soc.plan import BOARD_NAMES, FIRMWARE_BYTES, IMAGE_BASE, IMAGE_ROOM, choose_clock
from ..soc.plan import DEFAULT_MHZ as DEFAULT_MHZ
from ..soc.software import compile_firmware
from ..spec.boards import board_named
from ..synth.flow import Options as FlowOptions
from .build import Build, resolve_build
from .offload import Offload
from .pack_whole import pack_whole
from .results import plain
from .sparsity import Options, model_defaults

__all__ = ["SocResult", "soc"]

PRESET = "chat"
FAILED, EARLIER = "soc-failed", "soc-earlier"
_IMAGE_NOTES = "image.json"
_BYTES_A_CYCLE, _JOB_CYCLES = 6, 300

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SocResult:
    """The area, each Fmax and the bitstream are None unless the SoC was routed."""

    version: int = VERSION
    model: str
    sparsity: str
    build: Build
    board: str
    memory_bytes: int
    """Of the board's DRAM that the firmware, the image and its variables take."""
    token_cycles: int
    """A rough estimate for a step of decoding, which tells ``chat`` how long to expect."""
    clock_mhz: float
    luts: int | None = None
    ffs: int | None = None
    brams: int | None = None
    dsps: int | None = None
    fmax_mhz: float | None = None
    """As a plain part of speed 8. It must reach ``clock_mhz``."""
    board_fmax_mhz: float | None = None
    """The same route on the board's own LFE5UM5G, which is faster."""
    bitstream: Path | None = None
    files: list[Path]


def soc(
    model: StrPath,
    *,
    out: StrPath,
    board: str = "ecpix5",
    mhz: float = DEFAULT_MHZ,
    context: int | None = None,
    route: bool = True,
    seed: int = FlowOptions.seed,
    program: bool = False,
    calibration: StrPath | None = None,
    dtype: str = "auto",
    device: str = "cpu",
    **options: Unpack[Options],
) -> SocResult:
    """Writes the SD card's ``boot.bin``, the simulated SoC and, with ``route``, the bitstream.

    The build is the preset ``chat`` unless one is given. A model that the board cannot hold raises
    ``InputError`` before its weights are read, and a missed clock raises ``CheckError``.
    """
    chosen, clock, folder = board_named(board), choose_clock(mhz), Path(out)
    if chosen is None or chosen.name not in BOARD_NAMES:
        raise InputError(f"--board {board}: the SoC is for {' and '.join(BOARD_NAMES)}")
    if program and not route:
        raise InputError("--program needs a bitstream, and --no-route makes none")
    FlowOptions(seed=seed)
    require_litex()
    require("riscv-gcc")
    from ..soc.flow import SocFlow  # brings Amaranth in

    flow = SocFlow(chosen, seed=seed, program=program) if route else None
    recipe, defaults = options.get("recipe"), model_defaults(options.get("keep"))
    build = options.get("build") or resolve_build(preset=PRESET, recipe=recipe, defaults=defaults)
    job = Offload.choose(
        model,
        memory="ddr3",
        context=context,
        calibration=calibration,
        dtype=dtype,
        device=device,
        **(options | Options(build=build)),
    )
    from ..llm.model_files import model_files

    check_outputs(_outputs(folder), (*build.files, calibration, recipe, *model_files(model)))
    with scratch_folder() as scratch:
        packed = pack_whole(job, base=IMAGE_BASE, out=scratch, room=IMAGE_ROOM, recipe=recipe)
        build, simulated = packed.build, gateware(clock * 1e6, simulated=True)
        log.info("compiling the firmware")
        sources = driver_sources(build.config, chat=True)
        firmware = compile_firmware(sources, simulated.addresses, clock * 1e6)
        files: dict[str, str | Path] = {
            BOOT_FILE: _join(firmware, scratch / "image.bin", scratch / BOOT_FILE),
            _IMAGE_NOTES: scratch / _IMAGE_NOTES,
            SIMULATED: simulated.around(build),
        }
        measured: dict[str, Any] = {}
        if flow:
            routed = flow.build(build, clock, folder / FAILED)
            files |= {name: routed / name for name in ROUTED_FILES}
            measured = _measured(routed) | {"bitstream": folder / BITSTREAM}
        result = SocResult(
            model=packed.source,
            sparsity=packed.sparsity,
            build=build,
            board=chosen.name,
            memory_bytes=FIRMWARE_BYTES + packed.memory_bytes,
            token_cycles=_token_cycles(job),
            clock_mhz=round(clock, 3),
            files=[folder / name for name in (MANIFEST, *files)],
            **measured,
        )
        _publish(folder, {MANIFEST: json.dumps(plain(result), indent=2) + "\n", **files})
    if flow and program:
        flow.program(folder / BITSTREAM)
    return result


def _token_cycles(job: Offload) -> int:
    """The time that the DRAM needs for the weights, and a little for each job."""
    steps, shapes = job.outline.chains["decode"].steps, job.shapes
    weights = sum(map(prod, (*shapes.matrices.values(), shapes.head)))
    share = fmean(fmean(step.shares) for step in steps if step.shares)
    return round(weights * share / _BYTES_A_CYCLE) + _JOB_CYCLES * len(steps)


def _outputs(folder: Path) -> list[Path]:
    """Every file that a run may write or remove."""
    names = (MANIFEST, BOOT_FILE, _IMAGE_NOTES, SIMULATED, *ROUTED_FILES)
    aside = (*(Path(FAILED, name) for name in LOGS), *(Path(EARLIER, n) for n in ROUTED_FILES))
    return [folder / name for name in (*names, *aside)]


def _join(firmware: bytes, image: Path, joined: Path) -> Path:
    with writing(joined), open(image, "rb") as source, open(joined, "wb") as sink:
        sink.write(firmware)
        shutil.copyfileobj(source, sink)
    return joined


def _measured(routed: Path) -> dict[str, Any]:
    report = json.loads(read_text(routed / REPORT))
    area = {name: report["design"][name] for name in ("luts", "ffs", "brams", "dsps")}
    return area | {
        "fmax_mhz": report["timing"]["fmax_mhz"],
        "board_fmax_mhz": report["own_fmax_mhz"],
    }


def _publish(folder: Path, files: dict[str, str | Path]) -> None:
    """An earlier bitstream may not suit the new firmware, so it moves aside with its reports."""
    stale = []
    if BITSTREAM not in files and (folder / BITSTREAM).is_file():
        stale = [name for name in ROUTED_FILES if (folder / name).is_file()]
    aside = {folder / EARLIER / name: folder / name for name in stale}
    write_files({**aside, **{make_folder(folder) / name: file for name, file in files.items()}})
    with writing(folder):
        for name in stale:
            (folder / name).unlink()
    remove_files(folder / FAILED, LOGS)
    if stale:
        log.warning("moved %s, of an earlier run, to %s", BITSTREAM, folder / EARLIER)
