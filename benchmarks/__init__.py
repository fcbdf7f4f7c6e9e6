"""Benchmarks on the sandbox. `docs/performance.md` gives the method."""
