"""Fixes the multiplier and the RAMs of each lane of a large engine, side by side.

nextpnr spreads each kind of cell on its own. Once the lanes need most of the device's DSPs and
block RAMs, that puts a lane's two far apart, and its router can hardly join them. It also drives
every DSP's constant pins from one LUT, and then rips up and reroutes that net without end.
"""

import re
from math import dist
from typing import Any

from ...family import Target
from ...naming import Cell, lookup
from .sites import DSP_ROWS, DSP_SITES, RAM_SITES, Site, is_85f

MOST_FREE_LANES = 64
"""nextpnr places an engine of up to this many lanes well without a floorplan."""

_TIED = ("CE0", "RST0", "SIGNEDA", "SIGNEDB", "SOURCEA", "SOURCEB")
"""Pins of a DSP that have no constant setting in the bitstream."""
_DSPS_A_TIE = 4

_GAP = 10
"""Sites in the middle of each row that are left to the weight ring and the control."""

_CENTRE = (62, 58)


def plan_floor(module: dict[str, Any], cells: list[Cell], target: Target) -> bool:
    """Gives cells of the JSON ``module`` their sites. False if it leaves all to nextpnr."""
    dsps, rams = (_by_lane(module, cells, kind) for kind in ("DSP", "block RAM"))
    others, _ = rams.pop(None, []), dsps.pop(None, [])
    lanes = [name for lane in sorted(dsps) for name in dsps[lane]]
    blocks = len(others) + sum(map(len, rams.values()))
    fits = len(lanes) <= len(DSP_SITES) and blocks <= len(RAM_SITES)
    if not (is_85f(target) and len(dsps) > MOST_FREE_LANES and fits):
        return False
    places = dict(zip(lanes, _snake(len(lanes)), strict=True))
    places |= _nearest({ram: places[dsps[lane][0]] for lane in dsps for ram in rams.get(lane, ())})
    # nextpnr places the weight ring's RAMs. The control's RAMs draw its logic to the middle.
    control = sorted(name for name in others if not name.startswith("feeder.ring"))
    free = sorted(set(RAM_SITES) - set(places.values()), key=lambda s: (dist(s[:2], _CENTRE), s))
    central = sorted(free[: len(control)], key=lambda site: (site[1], site[0]))
    for name, (x, y, site) in (*places.items(), *zip(control, central, strict=True)):
        module["cells"][name]["attributes"]["BEL"] = f"X{x}/Y{y}/{site}"
    _tie_locally(module, lanes)
    return True


def _nearest(wishes: dict[str, Site]) -> dict[str, Site]:
    """A site for each RAM, as near as can be to the one that it wishes for."""
    from scipy.optimize import linear_sum_assignment

    costs = [[dist(wish[:2], site[:2]) ** 2 for site in RAM_SITES] for wish in wishes.values()]
    chosen = linear_sum_assignment(costs)[1] if costs else ()
    return {name: RAM_SITES[index] for name, index in zip(wishes, chosen, strict=True)}


def _tie_locally(module: dict[str, Any], dsps: list[str]) -> None:
    """Gives every few DSPs a LUT for 0 and one for 1, named so that they count as the lane's."""
    nets = module["netnames"]
    last = max(bit for net in nets.values() for bit in net["bits"] if isinstance(bit, int))
    for index, dsp in enumerate(dsps):
        pins = module["cells"][dsp]["connections"]
        for pin in _TIED:
            if pins.get(pin) not in (["0"], ["1"]):
                continue
            [level] = pins[pin]
            name = f"{dsps[index - index % _DSPS_A_TIE]}.tie_{level}"
            if name not in module["cells"]:
                last += 1
                nets[f"{name}.0"] = {"hide_name": 0, "bits": [last], "attributes": {}}
                module["cells"][name] = {
                    "type": "LUT4",
                    "parameters": {"INIT": level * 16},
                    "attributes": {},
                    "port_directions": dict.fromkeys("ABCD", "input") | {"Z": "output"},
                    "connections": {unused: ["0"] for unused in "ABCD"} | {"Z": [last]},
                }
            pins[pin] = module["cells"][name]["connections"]["Z"]


def _by_lane(module: dict[str, Any], cells: list[Cell], kind: str) -> dict[Any, list[str]]:
    """The cells of one kind, under their lane's number or None."""
    found: dict[Any, list[str]] = {}
    for name in module["cells"]:
        if (cell := lookup(cells, name)) and cell.kind == kind:
            lane = re.search(r"\blanes\.lane_(\d+)", ".".join(cell.scope))
            found.setdefault(lane and int(lane[1]), []).append(name)
    return found


def _snake(count: int) -> list[Site]:
    """DSP sites along one row and back along the next, so that adjacent lanes are neighbours."""
    sites = []
    for turn, y in enumerate(DSP_ROWS):
        row = [site for site in DSP_SITES if site[1] == y]
        wanted = (count + turn) // len(DSP_ROWS)
        gap = min(_GAP, len(row) - wanted)
        first = (len(row) - wanted - gap) // 2
        middle = first + wanted // 2
        used = row[first:middle] + row[middle + gap : first + wanted + gap]
        sites += used[:: -1 if turn % 2 else 1]
    return sites
