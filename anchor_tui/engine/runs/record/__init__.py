"""What a run writes down, and following it from another process."""
