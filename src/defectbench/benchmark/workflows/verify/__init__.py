"""Whether a method's samples help on a user's data: cross-validation over the real defects."""
