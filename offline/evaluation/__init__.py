"""Scoring detections against reference labels."""
