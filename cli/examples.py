"""The examples that end each ``--help``: what each one is for, and its command line."""

_MODEL = "HuggingFaceTB/SmolLM2-135M"

FIRST_STEPS = {
    "See which tools you have": "doctor",
    "Run a real layer on the default engine": "simulate --tokens 1",
    "Write that engine's Verilog": "generate -o rtl",
    "Read about one command": "simulate --help",
}

EXAMPLES = {
    "generate": {
        "The default engine": "generate -o rtl",
        "A 2:4 engine with 32 multipliers": "generate --pattern 2:4 --pes 32 --name npu -o rtl",
        "With a cocotb bench and its vectors": "generate --testbench -o rtl",
        "The engine that a recipe from tune needs": "generate --recipe recipe.json -o rtl",
    },
    "simulate": {
        "One token of the bundled layer, pruned to 8:16": "simulate --tokens 1",
        "The dense engine to compare it with": "simulate --tokens 1 --dense-only",
        "That token at 3 bits a weight, on DDR3": "simulate --tokens 1 --bits 3 --preset graded "
        "--memory ddr3",
        "That layer under a recipe from tune": "simulate --tokens 1 --recipe recipe.json",
        "A layer of your own": "simulate x.npy w.npy --keep 2:4 --out y.npy",
        "A layer from capture, as tuned": "simulate layer.safetensors --recipe recipe.json",
    },
    "einsum": {
        "A sparse matrix times a vector": "einsum 'ij,j->i' matrix.mtx vector.npy --out y.npy",
        "The sum of two sparse matrices": "einsum 'ij+ij->ij' a.mtx b.mtx --out sum.mtx",
    },
    "synth": {
        "Area and clock of the default engine on an ECP5": "synth -o out",
        "Area alone, which is quicker": "synth --no-route -o out",
        "A bitstream for a board": "synth --board ulx3s-85f -o out",
        "Area and timing in standard cells": "synth --liberty cells.lib -o out",
    },
    "sweep": {
        "Measure every build in a grid file, then open out/sweep.html": "sweep grid.toml -o out",
        "Report on the part that has ended": "sweep grid.toml -o out --cached-only",
    },
    "pack": {
        "One layer, for the build in rtl/": "pack x.npy w.npy --build rtl --base 0x80100000 -o out",
        "That layer at 3 bits a weight": "pack x.npy w.npy --bits 3 --base 0x80100000 -o out",
        "A tuned model": f"pack {_MODEL} --recipe recipe.json --base 0x80100000 -o out",
        "All of it, with the chat firmware": (
            f"pack {_MODEL} --recipe recipe.json --offload all --base 0x40000000 -o out"
        ),
    },
    "estimate": {
        "Decoding, on your clock and memory": f"estimate {_MODEL} --mhz 80 --bandwidth 1GB/s",
        "At 3 bits a weight, on DDR3": f"estimate {_MODEL} --bits 3 --preset graded --memory ddr3",
        "A prompt, from a model's settings alone": "estimate config.json --tokens 512",
    },
    "capture": {
        "Save a layer": f"capture {_MODEL} --text test.txt --layer layers.0.mlp.up_proj "
        "-o layer.safetensors",
        "Run it on the RTL": "simulate layer.safetensors",
    },
    "evaluate": {
        "Perplexity at 8:16": f"evaluate {_MODEL} --text test.txt --keep 8:16",
        "Accuracy under a recipe": f"evaluate {_MODEL} --tasks piqa --recipe recipe.json",
    },
    "tune": {
        "Keep half of the activations": f"tune {_MODEL} --text valid.txt -o recipe.json",
        "Score the recipe on other text": f"evaluate {_MODEL} --text test.txt --recipe recipe.json",
    },
    "run": {
        "Continue a text, with nothing pruned": f"run {_MODEL} --prompt 'The loom' --keep dense",
        "Ask a chat model": f"run {_MODEL}-Instruct --chat --prompt 'What is a loom?' --keep dense",
        "Run every step on the engine": f"run {_MODEL} --prompt 'The loom' --offload all",
        "Count a recipe's cycles on the RTL": f"run {_MODEL} --prompt 'The loom' "
        "--recipe recipe.json --backend rtl",
    },
    "soc": {
        "For simulation alone": f"soc {_MODEL}-Instruct --recipe recipe.json --no-route -o out",
        "The bitstream too": f"soc {_MODEL}-Instruct --recipe recipe.json --board ecpix5 -o out",
    },
    "chat": {
        "One answer from the simulated SoC": "chat out --simulate --prompt 'What is a loom?'",
        "A conversation with the board": "chat out --port /dev/ttyUSB1 --temperature 0.7",
    },
    "doctor": {
        "List the tools, and how to install those that are missing": "doctor",
    },
}


def as_help(examples: dict[str, str]) -> str:
    """Each command stays on one line, so that it can be copied."""
    lines = (f"  # {purpose}\n  fiberloom {words}\n" for purpose, words in examples.items())
    return f"\nexamples:\n{''.join(lines)}"
