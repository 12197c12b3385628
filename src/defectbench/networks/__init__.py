"""The only place that loads someone else's weights."""
