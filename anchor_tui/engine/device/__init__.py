"""Work out which models fit a machine, and how to serve one on it."""
