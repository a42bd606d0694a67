"""Confining a command: one policy, and a module for each mechanism that enforces it.

The reaper imports these for every command, so they import next to nothing themselves.
"""
