"""Plans, runs, stores and compares."""
