"""Triggers, and the events that runs wait for."""
