"""One rule: a defect goes where the normal image looks like what surrounded it."""
