"""The settings that suit any method on a backbone, for the methods' presets."""

ON_MINI = {
    "backbone": "mini",
    "window": {"size": 64, "largest_size": 160, "min_side": 40, "context": 1.4, "whole_frame": False},
    "samples_per_batch": 16,
    "checkpointing": False,
}
ZOOMED_WINDOW = {"size": 512, "largest_size": 512, "min_side": 128, "context": 1.4, "whole_frame": False}
"""For Stable Diffusion, whose autoencoder keeps the finest texture only if that is enlarged about four times."""
