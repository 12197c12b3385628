"""Images, masks and shapes as arrays."""
