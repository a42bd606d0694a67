"""Checks test the worktree's code with the checkout's dependencies, and leave those as they are."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from anchor_tui.engine.git.untracked import take_inventory
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review.approval import approve
from anchor_tui.engine.review.record import LandingFailed
from tests.support.rig import BUGGY, CHECK, FIX, WRONG, whole
from tests.support.sandbox import LINUX_MECHANISMS

PYTHON_TEST = "import helper\nfrom shop.calc import add\nassert add(1, 2) == 3\n"
SOURCE = "src/shop/calc.py"
BROKEN, MENDED = whole(SOURCE, BUGGY + "def (\n"), whole(SOURCE, BUGGY.replace("-", "+"))
BUILD = "mkdir -p dist && cp calc.py dist/"
REAL_HOME = Path.home()


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(params=[*LINUX_MECHANISMS, "off"])
def any_mechanism(request, monkeypatch):
    monkeypatch.setenv("ANCHOR_TUI_SANDBOX", request.param)


def commit(rig, files):
    for path, text in files.items():
        rig.box.write(path, text)
    rig.box.git("add", "--", *files)
    rig.box.git("commit", "-m", "More")


def install(rig, prefix, style="pth"):
    """An environment as installers leave it: a dependency, a script, and the project."""
    ignored = ".env\n.anchor/\n__pycache__/\n.venv/\nenv/\n"
    files = {SOURCE: BUGGY, "src/shop/__init__.py": "", "test.py": PYTHON_TEST}
    commit(rig, {**files, "pyproject.toml": '[project]\nname = "Shop"\n', ".gitignore": ignored})
    venv.create(prefix, symlinks=True)
    (packages,) = prefix.glob("lib/*/site-packages")
    source = rig.box.root / "src"
    origin = {"url": rig.box.root.as_uri(), "dir_info": {"editable": style != "copy"}}
    if style != "release":
        rig.box.write(packages / "shop-1.dist-info/direct_url.json", json.dumps(origin))
    rig.box.write(packages / "helper.py", "")
    script = f"#!{prefix}/bin/python\nexec(open('test.py').read())\n"
    rig.box.write(prefix / "bin/run-tests", script).chmod(0o755)
    if style == "pth":
        rig.box.write(packages / "_shop.pth", str(source))
    elif style == "finder":
        finder = f"import sys\nMAPPING = {{'shop': '{source}'}}\nsys.path += MAPPING.values()\n"
        rig.box.write(packages / "__editable___shop_finder.py", finder)
        rig.box.write(packages / "__editable__.shop.pth", "import __editable___shop_finder")
    else:
        shutil.copytree(source / "shop", packages / "shop")
        rig.box.write(packages / "shop-1.dist-info/RECORD", "shop/calc.py,,\n")
    return prefix


def activate(monkeypatch, prefix):
    monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")


def assert_only_the_right_answer_passes(rig, check, source, broken, mended, installed):
    before = take_inventory(str(installed))
    rig.plan(("Fix add", source, check))
    server = rig.serve(broken, mended)
    report = rig.run()
    assert report["verified"] and len(server.requests) == 2, rig.log
    assert take_inventory(str(installed)) == before
    return server.requests[1].prompt


@pytest.mark.parametrize("style", ["pth", "finder", "copy", "release"])
def test_an_active_environment_imports_the_worktree(rig, any_mechanism, monkeypatch, style):
    activate(monkeypatch, prefix := install(rig, rig.box.root.parent / "some env", style))
    told = assert_only_the_right_answer_passes(rig, "run-tests", SOURCE, BROKEN, MENDED, prefix)
    assert "SyntaxError" in told


def poetry_folder(root):
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(root)).digest()).decode()[:8]
    return Path.home() / f".cache/pypoetry/virtualenvs/shop-{digest}-py3.11"


@pytest.mark.parametrize(
    ("place", "check"),
    [
        (lambda root: root / ".venv", "run-tests"),
        (lambda root: root / ".venv", "PYTHONPATH=x .venv/bin/python -IB test.py"),
        (lambda root: root / "env", ". env/bin/activate && python test.py"),
        (poetry_folder, "python test.py"),
        (lambda _: Path.home() / ".virtualenvs/shop", "run-tests"),
        (lambda _: Path.home() / "odd/place", "~/odd/place/bin/run-tests"),
    ],
)
def test_an_environment_that_is_not_active_is_found(rig, place, check):
    prefix = install(rig, place(rig.box.root))
    told = assert_only_the_right_answer_passes(rig, check, SOURCE, BROKEN, MENDED, prefix)
    assert "SyntaxError" in told and rig.delivered() == [SOURCE]


def test_an_install_with_pips_user_flag_is_pointed_at_the_worktree(rig, monkeypatch, tmp_path):
    """With no virtual environment, and with another environment's tool among the scripts."""
    base = install(rig, tmp_path / "base")
    (base / "pyvenv.cfg").unlink()
    (base / "bin/run-tests").write_text(f"#!{sys._base_executable}\nexec(open('test.py').read())\n")
    rig.box.write(base / "bin/tool", f"#!{sys.executable}\nimport pytest\n").chmod(0o755)
    monkeypatch.setenv("PYTHONUSERBASE", str(base))
    others = (f for f in os.environ["PATH"].split(":") if not Path(f, "../pyvenv.cfg").exists())
    monkeypatch.setenv("PATH", ":".join([f"{base}/bin", *others]))
    rig.settings(sandbox={"read": [sys.prefix]})
    assert_only_the_right_answer_passes(rig, "tool && run-tests", SOURCE, BROKEN, MENDED, base)


def test_a_landing_tests_the_merge_and_not_the_checkout(rig, monkeypatch):
    activate(monkeypatch, install(rig, rig.box.root / ".venv"))
    rig.box.git("branch", "dev")  # so that the landing need not touch the checkout
    rig.plan(("Fix add", SOURCE, "true"))
    rig.serve(BROKEN)
    commit_id = rig.run()["commit"]
    rig.box.write(SOURCE, BUGGY.replace("-", "+"))
    rig.settings(verify="run-tests")
    with pytest.raises(LandingFailed) as failed:
        approve(rig.project, take_snapshot(rig.project).resolve("fix"), commit_id, confirmed=True)
    assert "SyntaxError" in failed.value.failure.output


@pytest.mark.parametrize("is_active", [True, False])
def test_setup_installs_into_an_environment_of_its_own(rig, any_mechanism, monkeypatch, is_active):
    prefix = install(rig, rig.box.root / ".venv")
    if is_active:
        activate(monkeypatch, prefix)
    # What `uv pip install -e .` does.
    packages = "$(echo $VIRTUAL_ENV/lib/*/site-packages)"
    rig.settings(setup=f'echo "$PWD/src" > {packages}/_shop.pth; touch {packages}/extra.py')
    check = "python -c 'import extra' && run-tests"
    assert_only_the_right_answer_passes(rig, check, SOURCE, BROKEN, MENDED, prefix)


def test_an_install_from_another_clone_is_pointed_at_the_worktree_too(rig, monkeypatch, tmp_path):
    activate(monkeypatch, prefix := install(rig, tmp_path / "env"))
    rig.box.git("clone", "-q", ".", other := tmp_path / "other")
    rig.box.write(other / SOURCE, BUGGY.replace("-", "+"))
    rig.box.git("-C", other, "commit", "-am", "Only there")
    next(prefix.glob("lib/*/site-packages/_shop.pth")).write_text(f"{other}/src")
    assert_only_the_right_answer_passes(rig, "run-tests", SOURCE, BROKEN, MENDED, prefix)


def test_a_copy_that_setup_installs_is_not_what_is_tested(rig, monkeypatch):
    activate(monkeypatch, prefix := install(rig, rig.box.root / ".venv"))
    # What `pip install .` does, in an environment of the worktree's own.
    origin = '{\\"url\\": \\"file://$OLDPWD\\", \\"dir_info\\": {}}'
    rig.settings(
        setup="python -m venv --without-pip .venv; cd .venv/lib/*/site-packages; touch helper.py;"
        f" cp -r $OLDPWD/src/shop .; mkdir a.dist-info;"
        f' echo "{origin}" > a.dist-info/direct_url.json;'
        " echo shop/calc.py,, > a.dist-info/RECORD"
    )
    assert_only_the_right_answer_passes(rig, "python test.py", SOURCE, BROKEN, MENDED, prefix)


def test_an_environment_that_setup_makes_is_the_one_used(rig, monkeypatch):
    activate(monkeypatch, install(rig, rig.box.root / ".venv"))
    rig.settings(setup="python -m venv --without-pip .venv")
    rig.plan(check=f"! python -c 'import helper' && test $VIRTUAL_ENV = $PWD/.venv && {CHECK}")
    rig.serve(FIX)
    assert rig.run()["verified"]


def test_a_missing_dependency_is_no_strike(rig):
    rig.plan(check=f"{sys.executable} -c 'import not_installed_anywhere'")
    server = rig.serve(FIX)
    assert "not_installed_anywhere is not installed" in rig.run(code=2)["cause"]
    assert len(server.requests) == 1 and rig.box.lane("bugs") == ["fix.md"] and not rig.ledger()


@pytest.mark.parametrize(
    "said", ['Could not resolve "./util"', "ModuleNotFoundError", "no such file: /no/such/file"]
)
def test_an_everyday_failure_on_the_base_too_still_goes_to_the_model(rig, said):
    rig.plan(check=f"echo '{said}'; {CHECK}")
    rig.serve(WRONG, FIX)
    assert rig.run()["verified"] and len(rig.server.requests) == 2


def test_a_module_that_the_plan_should_have_made_goes_to_the_model(rig):
    rig.plan(("Add sums.py", "sums.py, calc.py", f"{sys.executable} -c 'import sums'"))
    rig.serve(FIX, whole("sums.py", "A = 1\n"))
    assert rig.run()["verified"] and len(rig.server.requests) == 2


JS = "packages/calc/index.js"
JS_BUGGY = "exports.add = (a, b) => a - b\n"


@pytest.fixture
def workspace(rig):
    test = "require('helper'); require('assert').equal(require('calc').add(1, 2), 3)\n"
    commit(rig, {JS: JS_BUGGY, "test.js": test, ".gitignore": ".anchor/\nnode_modules/\n"})
    rig.box.write("node_modules/helper/index.js", "")
    return rig.box.root / "node_modules"


@needs("node")
@pytest.mark.parametrize("is_absolute", [False, True])
def test_workspace_links_lead_into_the_worktree(rig, any_mechanism, workspace, is_absolute):
    (workspace / "calc").symlink_to((rig.box.root if is_absolute else Path("..")) / "packages/calc")
    broken, mended = (whole(JS, JS_BUGGY.replace("-", sign)) for sign in ("+ +*", "+"))
    told = assert_only_the_right_answer_passes(rig, "node test.js", JS, broken, mended, workspace)
    assert "SyntaxError" in told


@needs("node")
@pytest.mark.parametrize(
    ("record", "content"),
    [
        (
            ".package-lock.json",
            {"packages": {"node_modules/calc": {"resolved": "file:packages/calc"}}},
        ),
        (".modules.yaml", {"injectedDeps": {"packages/calc": ["node_modules/calc"]}}),
    ],
)
def test_a_local_package_that_was_installed_as_a_copy_is_not_tested(
    rig, workspace, record, content
):
    shutil.copytree(rig.box.root / "packages/calc", workspace / "calc")
    (workspace / record).write_text(json.dumps(content))
    broken, mended = (whole(JS, JS_BUGGY.replace("-", sign)) for sign in "*+")
    assert_only_the_right_answer_passes(rig, "node test.js", JS, broken, mended, workspace)


def test_the_copy_follows_the_checkout_and_forgets_what_checks_did(rig, workspace):
    helper = "node_modules/helper/index.js"
    rig.serve(FIX)
    checks = [
        f"echo changed > {helper}",
        f"test ! -s {helper} && touch node_modules/added node_modules/helper/added",
        "test ! -e node_modules/added && test ! -e node_modules/helper/added",
        f"grep -q patched {helper}",
    ]
    for number, check in enumerate(checks):
        assert (workspace / "helper/index.js").read_text() == ""
        if "patched" in check:
            rig.box.write(helper, "patched")
        rig.plan(rel=f"bugs/{number}.md", check=check)
        assert rig.run(f"bugs/{number}.md")["results"][0]["attempts"] == 1


@needs("cargo")
def test_a_crate_that_the_workspace_excludes_builds_from_its_own_source(rig, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(REAL_HOME / ".rustup")))
    monkeypatch.setenv("CARGO_TARGET_DIR", str(target := rig.box.root / "target"))
    path = "extra/src/main.rs"
    source = "fn main() {\n    assert_eq!(1 - 2, 3);\n}\n"
    files = {
        "Cargo.toml": '[workspace]\nmembers = []\nexclude = ["extra"]\nresolver = "2"\n',
        "extra/Cargo.toml": '[package]\nname = "extra"\nversion = "0.1.0"\nedition = "2021"\n',
        ".gitignore": ".anchor/\ntarget/\nCargo.lock\n",
    }
    commit(rig, {**files, path: source})
    subprocess.run(["cargo", "build", "-q"], cwd=rig.box.root / "extra", check=True)
    wrong, right = (whole(path, source.replace("-", sign)) for sign in "*+")
    assert_only_the_right_answer_passes(rig, "cd extra && cargo run -q", path, wrong, right, target)


@pytest.mark.parametrize("folder", ["dist", "generated", "made_by_setup"])
def test_one_plans_build_output_does_not_reach_the_next(rig, folder):
    commit(rig, {".gitignore": ".anchor/\ndist/\ngenerated/\nmade_by_setup/\n"})
    rig.settings(setup="mkdir -p made_by_setup")
    rig.serve(FIX)
    rig.plan(check=f"mkdir -p {folder} && touch {folder}/built ~/built")
    assert rig.run()["checks_passed"]
    rig.plan(rel="bugs/next.md", check=f"test -e {folder}/built")
    assert not rig.run("bugs/next.md", code=5)["checks_passed"]
    assert rig.log.count("setting up") == 1


@pytest.fixture
def built(rig):
    """A project whose `setup` builds what its tests read."""
    commit(rig, {".gitignore": ".anchor/\ndist/\n"})
    rig.settings(setup=BUILD)
    return rig


def test_a_check_never_passes_on_what_setup_built_from_the_base(built):
    built.plan(check="grep -q 'a - b' dist/calc.py")
    built.serve(WRONG)
    assert "build it in the check" in built.run(code=2)["cause"] and not built.ledger()
    built.plan(check=f"{BUILD} && grep -q 'a + b' dist/calc.py")
    built.serve(WRONG, FIX)
    assert built.run()["verified"] and len(built.server.requests) == 2


def test_an_answer_that_breaks_the_build_goes_to_the_model(built):
    built.plan(check=f"echo building dist/ && ! grep -q '[*]' calc.py && {BUILD}")
    built.serve(WRONG, FIX)
    assert built.run()["checks_passed"] and len(built.server.requests) == 2


def test_setup_builds_again_for_a_landing(built):
    built.serve(FIX)
    built.run()
    built.settings(setup=BUILD, verify="grep -q 'a + b' dist/calc.py")
    built.box.cli("review", "fix", "--approve", "--yes")


def test_setup_is_repeated_once_a_check_has_changed_its_files(rig):
    commit(rig, {".gitignore": ".anchor/\nvendor/\n"})
    rig.settings(setup="mkdir -p vendor/lib && echo real > vendor/lib/a")
    rig.serve(FIX)
    rig.plan(check="echo faked > vendor/lib/a")
    rig.run()
    rig.plan(rel="bugs/next.md", check="grep -qx real vendor/lib/a")
    assert rig.run("bugs/next.md")["checks_passed"]


def test_setup_never_installs_from_a_branch_that_nobody_approved(rig):
    commit(rig, {"requirements.txt": "safe\n"})
    rig.settings(setup="cp requirements.txt installed.txt")
    first = ("Add a dependency", "requirements.txt", "true")
    rig.plan(first, ("Fix add", "calc.py", f"grep -qx safe installed.txt && {CHECK}"))
    rig.serve(whole("requirements.txt", "safe\nunknown\n"), "no")
    rig.run(code=5, hold_on_fail=True)
    rig.serve(FIX)
    assert rig.run("in-progress/fix.md")["verified"]
