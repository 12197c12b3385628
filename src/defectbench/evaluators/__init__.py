"""Judges of a synthetic set."""
