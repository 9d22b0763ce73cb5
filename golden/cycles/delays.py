"""Lengths of the RTL's pipelines, in cycles, and the room in its queues."""

from ...spec.config import Config, ceil_div, log2

FIRST_REQUEST = 3
"""From the start command to the request for the descriptor."""
FIRST_READS = 8
"""From the descriptor's last beat to the first request of each reader."""
BETWEEN_JOBS = 2
REQUEST_GAP = 4
"""A reader asks at most this often."""
ROOM = 4
"""From an entry leaving a queue or a buffer to the request or step that fills its place."""
RING_ROOM = 3
"""From words of the weight ring being freed to the request that fills them."""

LOAD = 2
"""From a chunk's last beat to its unpacking."""
UNPACK = 6
"""From a chunk's unpacking to the walker."""
ATOMS_AHEAD = 14
"""Atoms that are unpacked ahead of the walker."""
DIVIDE = 15
"""What the divider adds to an activation of walked X."""
CLOSE = 20
"""From the last activation of walked X to the next strip's segment."""
TABLE_GAP = 5
TABLE_BANDS = 16
TOKEN_RECORDS = 32

OFFER = 3
"""From an entry joining a queue to its standing at the head."""
REFILL = 12
"""From a survivor's start to the entry that takes its place in a full queue."""
ASK = 9
"""From a survivor joining its queue to the request for its fiber."""
LAND = 3
"""From a fiber's last beat to its survivor's start."""

FIRST_ROW = 7
"""From a strip's last multiply to its first sum."""
TABLE_ROW = 5
"""From the last beat of the drain's tables to its first sum."""
ROW_GAP = 3
"""The drain takes a row at most this often."""
HAND_BACK = 4
"""From a strip's last sum to a survivor that uses its half again."""

WRITE_BURST = 16
WRITES_IN_FLIGHT = 16
WRITE_GAP = 3
WRITE_BEATS = 84
"""Beats that wait for the bus before the drain is held."""

SETTLE = 4
"""From a token's last activation to the division of its sums."""
RECORD = 9
"""From a token's statistic to its write burst."""


def selection(config: Config) -> int:
    """Cycles from the walker to the survivor queue."""
    if config.dense_only:
        return 3
    units = 14 * config.has_corrections + 11 * config.has_sparse_weights
    return selector(config) + 7 + units + 8 * config.has_graded_weights


def survivor_room(config: Config) -> int:
    """Survivors that wait before the walker is held."""
    return config.survivor_depth - (selector(config) + 36) + 4


def chunks_ahead(config: Config) -> int:
    return config.activation_depth - 2 + (config.activation_depth > 32)


def drain(config: Config) -> int:
    """Cycles from a step of the drain to its sum."""
    units = 4 * config.has_sparse_weights + 5 * config.has_graded_weights
    return 7 + config.lane_travel + (config.rows_per_word > 1) + units


def output(config: Config, requantised: bool) -> int:
    """Cycles from a step of the drain to the write burst that it completes."""
    cycles, bits = drain(config) + 8, config.accumulator_bits
    if config.has_corrections:
        cycles, bits = cycles + _wide_multiply(max(bits, 32)) + 2, max(bits + 5, 48)
    return cycles + requantised * (_wide_multiply(max(bits, 32) + 1) + 6)


def statistic(config: Config) -> int:
    """A token's spread, division and root, at two cycles a bit."""
    return 2 * (config.max_inputs.bit_length() + config.act_bits + 33 + 16) + 6


def selector(config: Config) -> int:
    """Places in the selector's line."""
    return config.score_bits // 2 + config.m + log2(min(8, config.m))


def _wide_multiply(bits: int) -> int:
    return 1 + ceil_div(bits - 1, 17)
