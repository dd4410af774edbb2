"""The streaming path, from a source of audio to messages."""
