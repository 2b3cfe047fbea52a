"""Pauses and resumes process trees, and moves their GPU memory into RAM and back where the driver can."""
