"""YOLO, in a process of its own."""
