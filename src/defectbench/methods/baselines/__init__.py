"""Methods that need no network."""
