"""Where on a normal image a defect goes."""
