"""Benchmarks against baseline libraries. Run ``python -m bench --help`` in the project root."""
