"""Label formats of users' own data."""
