"""`init`: set a project up, without rewriting any existing file."""

import contextlib
import os

from anchor_tui.engine.files import create_file
from anchor_tui.engine.fleet.registry import PLACES
from anchor_tui.engine.git.branches import find_mainline
from anchor_tui.engine.git.exclude import add_ignore_lines, exclude_our_files
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.plans.lanes import LANES
from anchor_tui.engine.plans.lint import refuse_foreign_layout
from anchor_tui.engine.plans.spare_copies import has_copies
from anchor_tui.engine.project import PLANS_GITIGNORE, NoPlansTree, Project

_PLANS_README = """\
# Plans

One markdown file is one piece of work, and its folder is its state:

    drafts → bugs, features → in-progress → review-needed → completed

`ambiguous` and `blocked` hold parked plans. A `*.local.md` plan is private and stays out of git.
Run `anchor-tui` to open the board.
"""

_REGISTRY = """\
# The model servers that this project may use. Any OpenAI-compatible server will do:
#
#  - name: desk
#    tier: executor
#    base_url: http://127.0.0.1:8080/v1
#    model: my-model
#    quirks: {max_context: 16384, slots: 1}
endpoints:

# The tiers that each role tries, in order, unless you say otherwise:
#
# roles:
#   tuner: [swarm, executor]
#   executor: [executor, executor-heavy, swarm]
#   critic: [reasoner, executor-heavy]
#   planner: [frontier, reasoner]
"""


def project_to_set_up(folder: str, *, is_named: bool) -> Project:
    """Return the project that the app offers to set up from a folder with no `.plans/`.

    That is the whole repository, unless the user named the folder. Raise if runs could not work.
    """
    repo = open_repository(folder)
    find_mainline(repo)  # which needs a commit
    project = Project(folder if is_named else repo.top)
    if has_copies(project):  # Its plans may only need restoring.
        raise NoPlansTree(project.root)
    return project


def init_project(project: Project) -> list[str]:
    """Add what is missing, and return the paths that were made or added to."""
    refuse_foreign_layout(project)
    files = {} if os.path.isdir(project.plans) else {".plans/README.md": _PLANS_README}
    # Git keeps no empty folder, so a clone would lack the lanes without these.
    missing = [lane for lane in LANES if not os.path.lexists(f"{project.plans}/{lane}")]
    files |= {f".plans/{lane}/.gitkeep": "" for lane in missing}
    if not any(os.path.lexists(project.path(place)) for place in PLACES):
        files[PLACES[0]] = _REGISTRY
    added = []
    for path, text in files.items():
        with contextlib.suppress(FileExistsError):
            create_file(project.path(path), text.encode())
            added.append(path.removesuffix(".gitkeep"))
    # An existing .gitignore stays as it is: git's exclude file covers what it lacks.
    ignore = ".plans/.gitignore"
    if not os.path.lexists(project.path(ignore)):
        add_ignore_lines(project.path(ignore), PLANS_GITIGNORE)
        added.append(ignore)
    exclude_our_files(project.root)
    return added
