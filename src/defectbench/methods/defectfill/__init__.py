"""DefectFill: LoRA inpainting with three losses, and the most visible of several candidates."""
