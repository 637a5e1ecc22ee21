"""Speed beside the peers. Run ``uv run python -m benchmarks``, or name some suites after it."""
