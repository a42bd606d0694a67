import pytest

from anchor_tui.engine.executors.edits.apply import prepare_changes, write_changes
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.edits.parse import parse_edits


class Tree:
    """Lays out files in a new folder, applies a reply, and gives back what is there."""

    def __init__(self, factory):
        self.factory = factory

    def lay_out(self, files):
        self.root = self.factory.mktemp("tree")
        for path, content in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(content.encode(errors="surrogateescape"))

    def read(self):
        return {
            str(file.relative_to(self.root)): file.read_bytes().decode(errors="surrogateescape")
            for file in self.root.rglob("*")
            if file.is_file()
        }

    def apply(self, reply, shown):
        self.changes = prepare_changes(self.root, parse_edits(reply, list(shown)))
        write_changes(self.root, self.changes)
        return self.read()

    def after(self, files, reply, shown=None):
        self.lay_out(files)
        return self.apply(reply, files if shown is None else shown)

    def refusal(self, files, reply, shown=None):
        with pytest.raises(EditError) as caught:
            self.after(files, reply, shown)
        assert self.read() == files
        return str(caught.value)


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    return Tree(tmp_path_factory)
