"""Stress tests and benchmarks: a supervisor process, and a worker process for each card."""
