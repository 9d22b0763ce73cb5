"""Reduces a model's chat template to the fixed texts that the firmware puts around each turn."""

from ...base.errors import InputError
from ...host.chat.tables import Template
from ..encoder import Encoder

_FIRST, _REPLY, _SECOND = "<<first>>", "<<reply>>", "<<second>>"
_CONVERSATIONS = (
    ["Hello"],
    [" \n Two  lines,\r\n\n  and a tab:\t. \n"],
    ["<b>\"1\" & '2'</b> \\ {{ x }} Straße 日本語 🙂"],
    ["What is 2 + 2?", "It is 4.", " And 3 + 3?\n", "That is\n\n6.", "Thanks " * 300],
)
"""The turns and replies on which the result is held to the template itself."""


def read_template(encoder: Encoder) -> Template | None:
    """None for a model that has no template."""
    if not encoder.tokenizer.chat_template:
        return None
    opening, _, closing = encoder.conversation([_FIRST]).partition(_FIRST)
    later = encoder.conversation([_FIRST, _REPLY, _SECOND]).partition(_REPLY)[2]
    template = Template(
        opening=opening,
        closing=closing,
        between=later.partition(_SECOND)[0],
        trim=encoder.conversation([f" {_FIRST} "]) == opening + _FIRST + closing,
        ends=tuple(sorted(encoder.ends(chat=True))),
    )
    for turns in _CONVERSATIONS:
        if render(template, turns) != encoder.conversation(turns):
            fault = "rewrites earlier turns" if turns[1:] else f"rewrites the turn {turns[0]!r}"
            raise InputError(
                f"the firmware can only put fixed text around each turn, and the model's chat "
                f"template {fault}; give a folder of the model with a simpler template"
            )
    encoder.checked(encoder.plain(opening + closing + template.between))
    return template


def render(template: Template, turns: list[str]) -> str:
    """The text that the firmware makes of a user's turns, with the replies between them."""
    text = template.opening
    for index, turn in enumerate(turns):
        if index % 2:
            text += turn + template.between
        else:
            text += (turn.strip() if template.trim else turn) + template.closing
    return text
