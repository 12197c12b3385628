"""Defect generators and what they share."""
