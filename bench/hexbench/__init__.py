"""Measures the backend beside clang. docs/benchmarks.md gives the method."""
