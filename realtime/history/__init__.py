"""The record of past events, in SQLite."""
