"""The FuseSoC core of a generated design."""

from .config import Config


def render_core(config: Config, name: str, version: str) -> str:
    """A CAPI2 file with a ``default`` target for cores that depend on it, and a ``lint`` target."""
    kind = "Dense" if config.dense_only else f"{config.n}:{config.m} sparse"
    return f"""\
CAPI=2:
name: "fiberloom:engine:{name}:{version}"
description: "{kind} tensor engine with {config.pes} PEs, build {config.hash:08x}"

filesets:
  rtl:
    file_type: verilogSource-2005
    files: ["{name}.v"]
  software:
    file_type: user
    files: ["{name}.h", "{name}.json"]

targets:
  default:
    filesets: [rtl, software]
    toplevel: "{name}"
  lint:
    description: "Lint with Verilator"
    filesets: [rtl]
    toplevel: "{name}"
    flow: lint
    flow_options:
      tool: verilator
"""
