"""MAGIC: fine-tuned inpainting with prompt perturbation, adaptive guidance and mask alignment."""
