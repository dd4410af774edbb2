"""Data, training, tuning, teaching and export."""
