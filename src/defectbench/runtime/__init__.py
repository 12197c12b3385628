"""What every layer needs: errors, seeds, files, progress, devices and the training loop."""
