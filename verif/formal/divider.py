"""The divider against the definition of a coordinate."""

from amaranth import Cat, Mux

from ...hw.linear.activations.divider import Divider
from ...spec.config import Config, log2
from ...spec.descriptor import Operation, Rule, Storage
from ...spec.tiling import COORDINATE_LIMIT
from .bench import Bench


def places(bench: Bench, config: Config, *, cycles: int, rhythm: str) -> None:
    """Judges a strip's second non-zero. Those around it are free, and room comes in a rhythm."""
    part = bench.add("divider", Divider(config))
    walked = {"storage": Storage.COMPRESSED, "rule": Rule.THRESHOLD, "operation": Operation.LINEAR}
    job, arriving, leaving = bench.any_job(part, **walked), part.i.payload, part.o.payload
    band = bench.constant("band", range(COORDINATE_LIMIT // config.band))
    token = bench.constant("token", len(job.last_token))
    offset = bench.constant("offset", log2(config.band))
    coordinate = Cat(offset, band * (job.last_token + 1) + token)
    bench.assume("is_a_coordinate", (token <= job.last_token) & (coordinate < COORDINATE_LIMIT))

    fed, given = bench.count("fed", 15, part.i.valid), bench.count("given", 15, part.o.valid)
    bench.m.d.comb += [
        part.room_behind.eq(bench.rhythm(rhythm)),
        part.i.valid.eq(bench.past(part.room, 2)),  # as the walker answers
        part.coordinate.eq(Mux(fed == 1, coordinate, bench.free("other", len(part.coordinate)))),
        arriving.eq(0),
        arriving.value.eq(fed + 1),
    ]
    judged, channel = part.o.valid & (given == 1), Cat(offset, band)
    slot = token * (job.last_slot + 1)
    bench.claim("keeps_the_order", leaving.value == given + 1, when=part.o.valid)
    bench.claim("strays", part.stray == (channel > job.last_channel), when=judged)
    bench.claim("drops_a_stray", leaving.keep != part.stray, when=judged)
    bench.claim("channel", leaving.channel == channel[: len(leaving.channel)], when=judged)
    bench.claim("slot", leaving.slot == slot, when=judged & (slot < config.tile_slots))
    bench.claim("overflow", leaving.slot[-1] == (slot >= config.tile_slots), when=judged)
    bench.claim("leaves_in_time", given > 1, when=bench.count("time", 255, 1) == cycles)
    bench.cover("far_into_a_tile", judged & leaving.keep & (token == 2) & (band > 1000))
