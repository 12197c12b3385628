"""Writes a training set in the formats that trainers read."""
