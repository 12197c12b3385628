"""A model that finds the defects' pixels."""
