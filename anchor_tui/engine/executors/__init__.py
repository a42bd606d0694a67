"""Executors: given a workspace and a step, each leaves its changes staged."""
