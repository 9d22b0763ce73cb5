import json
import shutil
from functools import partial

import pytest

from fiberloom.api.soc import soc
from fiberloom.base.errors import CheckError
from fiberloom.hw.export.design import Design
from fiberloom.soc import flow
from fiberloom.soc.folder import BITSTREAM, LOGS, MANIFEST
from fiberloom.synth.flow import Flow
from fiberloom.synth.report import Area, Report, Step, Timing


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--board", "ulx3s"], "the SoC is for ecpix5-85f"),
        (["--mhz", "nan"], "from 50 to 125"),
        (["--program"], "needs a bitstream"),
        (["--bus-bits", 64], "--bus-bits 128"),
    ],
)
def test_bad_flags_are_refused_before_any_work(cli, model, tmp_path, words, cause):
    outcome = cli("soc", model, "-o", tmp_path / "out", "--no-route", *words)
    assert outcome.code == 2 and cause in outcome.err and not (tmp_path / "out").exists()


def test_a_model_too_large_is_refused_by_its_settings_alone(cli, chat_model, tmp_path):
    settings = json.loads((chat_model() / "config.json").read_text())
    large = tmp_path / "large"
    shutil.copytree(chat_model(), large)
    settings |= {"intermediate_size": 8000, "hidden_size": 2048, "num_hidden_layers": 12}
    (large / "config.json").write_text(json.dumps(settings))
    outcome = cli("soc", large, "-o", tmp_path / "out", "--no-route", "--keep", "dense")
    assert outcome.code == 2 and "MiB" in outcome.err and not (tmp_path / "out").exists()


@pytest.fixture
def reach(monkeypatch, tmp_path):
    """``reach(fmax)`` stands in for the long work of the BIOS, Yosys, nextpnr and the packer."""

    def set_fmax(fmax):
        def run(self, verilog, top, folder):
            assert "EHXPLLL" in verilog and "module fiberloom" in verilog
            for name in (*LOGS, BITSTREAM):
                (folder / name).write_text(name)
            timing = Timing(fmax, [Step("here", "logic", 1, 0, 0, 0)], [])
            return Report(Area(luts=7), {}, Area(), {}, timing, {})

        monkeypatch.setattr(Flow, "run", run)

    def uncached(kind, key, build):
        build(tmp_path / kind)
        return tmp_path / kind

    monkeypatch.setattr(flow, "cached", uncached)
    monkeypatch.setattr(flow, "bios", lambda *_, **__: b"")
    monkeypatch.setattr(flow.SocFlow, "_time_own_part", lambda *_: 120.0)
    monkeypatch.setattr(flow.SocFlow, "bitstream", lambda _, top, work: work / BITSTREAM)
    monkeypatch.setattr(Design, "verilog", lambda *_: "module fiberloom")
    return set_fmax


def test_only_a_route_that_meets_the_clock_leaves_a_bitstream(model, reach, tmp_path):
    out = tmp_path / "out"
    make = partial(soc, model, out=out, keep="dense", mhz=94)
    reach(93.7)
    with pytest.raises(CheckError, match=r"reaches 93\.7 of 93\.75 MHz"):
        make()
    assert {path.name for path in out.rglob("*")} == {"soc-failed", *LOGS}

    reach(93.8)
    result = make()
    assert (result.luts, result.clock_mhz, result.fmax_mhz) == (7, 93.75, 93.8)
    assert sorted(result.files) == sorted(path for path in out.rglob("*") if path.is_file())
    assert json.loads((out / MANIFEST).read_text())["bitstream"] == str(out / BITSTREAM)

    assert make(route=False).bitstream is None
    assert not (out / BITSTREAM).exists() and (out / "soc-earlier" / BITSTREAM).exists()
