"""The driver of benchmarks/race."""
