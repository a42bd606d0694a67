"""What `forked` commands find already imported."""

import gc
import importlib
import pkgutil

import openai.resources.chat  # noqa: F401

import anchor_tui.cli
import anchor_tui.engine

_ONLY_ON_DEMAND = (".cluster.", ".sandbox.", "__main__")

for package in (anchor_tui.cli, anchor_tui.engine):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not any(part in module.name for part in _ONLY_ON_DEMAND):
            importlib.import_module(module.name)
gc.freeze()
