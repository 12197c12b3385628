"""Diffusion models in diffusers format, and the one that defectbench trains itself."""
