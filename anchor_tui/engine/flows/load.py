"""Finding and reading a project's flow files."""

import os
from itertools import islice

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.flows.model import Atlas, Flow, Result, Step
from anchor_tui.engine.flows.parse import read_nodes
from anchor_tui.engine.plans.folder import list_names
from anchor_tui.engine.project import Project, folders_upward, locate_project

MAX_NODES = 5000
_KINDS = {"flows/actions": ".action.md", "flows": ".flow.md"}


def locate_flows(folder: str | None) -> Project:
    """The named folder, else the nearest one upward that has flow files or `.plans/`."""
    if folder is None:
        for project in map(Project, folders_upward(os.getcwd())):
            if _files(project):
                return project
            if os.path.isdir(project.plans):
                break
    return locate_project(folder)


def load_atlas(project: Project) -> Atlas:
    """Raises UnreadableFile."""
    flows: list[Flow] = []
    results: list[Result] = []
    room = MAX_NODES
    for name, file in _files(project):
        nodes = list(islice(read_nodes(read_text(project.path(file)), file), room + 1))
        if (room := room - len(nodes)) < 0:
            raise UnreadableFile(
                file, f"the flows pass the limit of {MAX_NODES:,} steps and results"
            )
        results += (node for node in nodes if isinstance(node, Result))
        steps = tuple(node for node in nodes if isinstance(node, Step))
        if steps or os.path.dirname(file) == "flows":
            flows.append(Flow(name, steps, file))
    return Atlas(tuple(flows), tuple(results))


def _files(project: Project) -> list[tuple[str, str]]:
    return [
        (name[: -len(suffix)], f"{folder}/{name}")
        for folder, suffix in _KINDS.items()
        for name in sorted(list_names(project.path(folder)))
        if name.lower().endswith(suffix) and name[0] != "."
    ]
