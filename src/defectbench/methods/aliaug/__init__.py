"""Ali-AUG: a defect in one U-Net call."""
