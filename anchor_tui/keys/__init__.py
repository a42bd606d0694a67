"""The app's actions and their keys.

This must not import Textual, since `flow next` prints the keys.
"""
