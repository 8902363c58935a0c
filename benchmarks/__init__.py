"""Timings and accuracy beside the peers. Run ``python -m benchmarks --help`` in the repository's root."""
