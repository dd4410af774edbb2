"""The Textual dashboard: a ZeroMQ subscriber, with a view of the history."""
