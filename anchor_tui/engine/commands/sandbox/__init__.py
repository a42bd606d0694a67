"""Confining a command: one policy, and a module for each mechanism that enforces it.

The reaper imports these modules for every command, so they import very little themselves.
"""
