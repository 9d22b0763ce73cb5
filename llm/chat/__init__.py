"""A model's tokenizer and chat template, as the data that the chat firmware reads."""
