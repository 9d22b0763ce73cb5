"""The arguments of every command that loads a language model."""

import argparse


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face hub name, or a folder")
    parser.add_argument("--device", default="cpu", help="where PyTorch runs: cpu, cuda or mps")
    parser.add_argument(
        "--dtype",
        default="auto",
        help="float32, bfloat16 or float16 (default: float32 up to 2B parameters, then bfloat16)",
    )
