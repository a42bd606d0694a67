"""A small real project to try everything on."""

DEMO_MARKER = ".anchor/demo"  # a file that only a demo has
