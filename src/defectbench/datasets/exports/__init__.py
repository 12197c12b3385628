"""Reads and writes the labelled images of users."""
