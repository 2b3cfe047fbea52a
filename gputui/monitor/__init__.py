"""Turns what the sources say into a stream of snapshots."""
