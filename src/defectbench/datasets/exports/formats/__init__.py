"""Users' own exports. Each reader reports what its files state, and `settle` decides what each image is."""
