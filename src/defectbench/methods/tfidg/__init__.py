"""TF-IDG with four added constraints: energy-guided sampling that updates no weight."""
