"""Local copies of the tasks: one JSON object a line.

A line has the columns of the task's data set on the hub, or a plain form with the prompt already
written: ``query``, ``choices`` and ``gold``, or for WinoGrande ``context_options``,
``continuation`` and ``gold``.
"""

import json
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import read_text

HUB_COLUMNS = {
    "arc_easy": {"question": str, "choices": dict, "answerKey": str},
    "boolq": {"passage": str, "question": str, "label": int},
    "piqa": {"goal": str, "sol1": str, "sol2": str, "label": int},
    "winogrande": {"sentence": str, "option1": str, "option2": str, "answer": str},
    "ifeval": {"key": int, "prompt": str, "instruction_id_list": list, "kwargs": list},
}
_QUESTION = {"query": str, "choices": list, "gold": int}
_SCHEMA = {"context_options": list, "continuation": str, "gold": int}


def read_items(path: Path, task: str) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """A file's items, and the settings of the harness's task that their form replaces."""
    lines = [(n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    if not lines:
        raise InputError(f"{path} has no items")
    items, columns = [], HUB_COLUMNS[task]
    for number, line in lines:
        try:
            item = json.loads(line)
            if not items and task != "ifeval" and isinstance(item, dict) and "gold" in item:
                columns = _SCHEMA if task == "winogrande" else _QUESTION
            items.append(_checked(item, columns))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if columns is _QUESTION:
        return items, {"doc_to_text": _prompt, "doc_to_choice": "choices", "doc_to_target": "gold"}
    if columns is _SCHEMA:
        return items, {
            "doc_to_text": lambda item: item["gold"],
            "doc_to_choice": lambda item: item["context_options"],
            "doc_to_target": lambda item: item["continuation"],
        }
    return items, {}


def _checked(item: Any, columns: dict[str, type]) -> dict[str, Any]:
    for key, kind in columns.items():
        if not isinstance(item, dict) or type(item.get(key)) is not kind:
            raise InputError(f"expected an object with {key!r} of type {kind.__name__}")
    if "gold" in columns:
        options = item["choices" if "choices" in columns else "context_options"]
        if not all(isinstance(option, str) and option for option in options):
            raise InputError("every choice must be text, and not empty")
        if not 0 <= item["gold"] < len(options):
            raise InputError(f"'gold' must be from 0 to {len(options) - 1}")
    return {key: item[key] for key in columns}


def _prompt(item: dict[str, Any]) -> str:
    return item["query"].strip().removesuffix("Answer:").rstrip() + "\nAnswer:"
