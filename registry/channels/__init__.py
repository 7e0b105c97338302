"""Telling people: channels, the outbox that delivers to them, and the account's alerts."""
