"""``pack --offload all``: a whole model with its tokenizer, for the chat firmware."""

import logging
from dataclasses import replace
from typing import IO, Any

from ..base.errors import InputError
from ..base.files import StrPath
from ..golden.transformer.sequence import Sequence
from ..golden.transformer.vector import best
from ..host.chat.protocol import SCRATCH_BYTES
from ..host.chat.tables import encode_tables
from ..host.image.model import SampleToken, model_memory_bytes, write_model
from ..host.image.writer import check_base, check_reach
from ..host.transformer.compiler import CompiledModel
from .offload import Offload
from .pack_files import Packed, check_packed, destination, write_packed

log = logging.getLogger(__name__)


def pack_whole(
    job: Offload, *, base: int, out: StrPath, room: int | None, recipe: StrPath | None
) -> Packed:
    """Makes every refusal that it can before the weights are loaded."""
    from ..llm.chat.template import read_template
    from ..llm.chat.vocabulary import read_vocabulary
    from ..llm.generation import end_tokens
    from ..llm.model_files import model_files

    build, name = job.build, job.checkpoint.name
    check_base(base, build.config)
    check_packed(out, build, job.calibration, recipe, *model_files(name), chat=True)
    _check_room(job, job.outline, b"", base, room)
    encoder = job.checkpoint.encoder
    vocabulary, template = read_vocabulary(encoder, ends=()), read_template(encoder)
    _check_room(job, job.outline, encode_tables(vocabulary, template), base, room)
    folder = destination(out, build)

    loaded = job.load()
    ends = end_tokens(loaded.torch_model, encoder, chat=False)
    ends = sorted(id for id in ends if 0 <= id < encoder.rows)
    tables = encode_tables(replace(vocabulary, ends=ends), template)
    log.info("compiling the model")
    compiled = job.compile(loaded)
    _check_room(job, compiled, tables, base, room)
    token = compiled.vocabulary // 2
    sample = SampleToken(
        token, best(Sequence(loaded.model).feed([token]), compiled.candidate_count)
    )

    def write(image: IO[bytes], expected: IO[bytes]) -> dict[str, Any]:
        expected.write(sample.candidates.tobytes())
        return write_model(image, base, name, compiled, tables, sample)

    sparsity = str(job.sparsity)
    return write_packed(
        folder, write, source=name, sparsity=sparsity, build=build, memory=job.memory
    )


def _check_room(
    job: Offload, compiled: CompiledModel, tables: bytes, base: int, room: int | None
) -> None:
    size = model_memory_bytes(compiled, tables)
    if room is not None and size + SCRATCH_BYTES > room:
        stored = compiled.stored_bytes + len(tables)
        raise InputError(
            f"{job.checkpoint.name} needs {(size + SCRATCH_BYTES) / 2**20:,.1f} MiB, and the board "
            f"has {room / 2**20:,.1f}: {stored / 2**20:,.1f} for its weights and tables, and the "
            f"rest to work in, with a context of {job.context:,} tokens"
        )
    check_reach(base, size, job.build.config)
