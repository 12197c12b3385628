"""A small inpainting backbone that is trained for each category, so that diffusion methods run on a CPU."""
