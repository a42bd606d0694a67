"""A bare remote, and clones of it."""

from tests.support.projects import ScratchProject


class Remote:
    def __init__(self, box, *branches):
        """Become the project's `origin`, with these of its branches."""
        self.path, self._box = box.root.parent / "origin.git", box
        box.git("init", "-q", "--bare", "-b", "main", self.path)
        box.git("remote", "add", "origin", self.path)
        box.git("push", "-q", "origin", *branches or ["main"])

    def git(self, *arguments):
        return self._box.git("-C", self.path, *arguments)

    def tip(self, branch="main"):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def files(self, branch="main"):
        return self.git("ls-tree", "-r", "--name-only", branch).split()

    def clone(self, name, *options):
        self._box.git("clone", "-q", *options, self.path.as_uri(), self.path.parent / name)
        return ScratchProject(self.path.parent / name)


def commit_file(box, path, text, message=None):
    """Commit one file on the current branch, and nothing else."""
    box.git("add", "-f", box.write(path, text))
    box.git("commit", "-qm", message or f"Write {path}")
    return box.git("rev-parse", "HEAD")


def amend_out(box, path):
    box.git("rm", "-q", path)
    box.git("commit", "-q", "--amend", "--allow-empty", "--no-edit")
