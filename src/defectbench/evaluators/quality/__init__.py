"""Image quality and diversity."""
