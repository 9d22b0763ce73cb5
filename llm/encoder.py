"""Text as the token ids that a model expects: its start token, its chat template, its ends."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, cycle, takewhile
from typing import Any

from ..base.errors import InputError

_REPLY = "<<reply>>"


class Encoder:
    """A tokenizer, for a model with ``rows`` embeddings."""

    def __init__(self, tokenizer: Any, rows: int) -> None:
        self.tokenizer, self.rows = tokenizer, rows

    @cached_property
    def start(self) -> list[int]:
        """What the tokenizer puts before every text: its BOS token, or nothing."""
        probe = self._tokenise("a", return_special_tokens_mask=True)
        return self.checked(compress(probe.input_ids, takewhile(bool, probe.special_tokens_mask)))

    def plain(self, text: str) -> list[int]:
        """The text's own tokens, not yet held against the embeddings."""
        return self._tokenise(text, add_special_tokens=False).input_ids

    def prompt(self, text: str) -> list[int]:
        """A text to be continued. It never gets the end token that some tokenizers add."""
        return self.start + self.checked(self.plain(text))

    def chat(self, text: str) -> list[int]:
        """A user's turn, up to where the answer begins."""
        return self.checked(self.plain(self.conversation([text])))

    def conversation(self, texts: Sequence[str]) -> str:
        """A user's turns and the replies between them. The model is told not to think aloud."""
        roles = cycle(("user", "assistant"))
        turns = [{"role": next(roles), "content": text} for text in texts]
        prompt = self._render(turns, add_generation_prompt=True)
        if prompt.rstrip().endswith("<think>"):  # a template with no switch opens the thought
            prompt += "\n</think>\n\n"
        return prompt

    def ends(self, *, chat: bool) -> set[int]:
        """The tokenizer's end-of-text token and, in a chat, the token that ends a turn."""
        ends = {self.tokenizer.eos_token_id} - {None}
        if chat:
            turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": _REPLY}]
            after = self.plain(self._render(turns).partition(_REPLY)[2].strip())
            ends |= set(after[:1]) & self.tokenizer.added_tokens_decoder.keys()
        return ends

    def checked(self, tokens: Iterable[int]) -> list[int]:
        """Refuses a token that was added to the tokenizer and not to the model."""
        ids = list(tokens)
        if (last := max(ids, default=0)) >= self.rows:
            raise InputError(
                f"the token {self.tokenizer.convert_ids_to_tokens(last)!r} has the id {last}, and "
                f"the model has embeddings only for 0 to {self.rows - 1}; take it out of the "
                "text, or give the tokenizer that belongs to this model"
            )
        return ids

    def _tokenise(self, text: str, **options: Any) -> Any:
        try:
            return self.tokenizer(text, verbose=False, **options)
        except Exception as error:  # the tokenizers library raises no narrower class
            raise InputError(f"the model's tokenizer cannot read the text: {error}") from error

    def _render(self, turns: list[dict[str, str]], **options: Any) -> str:
        if not self.tokenizer.chat_template:
            raise InputError("--chat: the model has no chat template; choose its instruct version")
        try:
            return self.tokenizer.apply_chat_template(
                turns, tokenize=False, enable_thinking=False, **options
            )
        except Exception as error:  # a template is a program, which can fail in any way
            raise InputError(f"the model's chat template fails: {error}") from error
