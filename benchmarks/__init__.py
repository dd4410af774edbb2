"""Run each from the repository root, as `python -m benchmarks.NAME`, with HARKEN_DATA set."""
