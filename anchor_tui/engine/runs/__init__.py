"""Runs: from a plan's steps to verified commits."""
