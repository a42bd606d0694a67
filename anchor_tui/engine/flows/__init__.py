"""Flow files: named steps and the links between them, checked and drawn."""
