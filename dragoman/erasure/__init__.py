"""Finding what an account holds about a run, a conversation, a caller, a person or a text, and erasing it."""
