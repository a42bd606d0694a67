"""The `.plans/` tree: read it, choose from it, and move plans through it."""
