"""Parse the edits in a model's reply, and apply all of them or none."""
