"""Plans that each make one file, and a model that makes it."""

import re

from tests.support.rig import table, whole

CHAIN = {"a": "", "b": "a", "c": "b", "d": "c", "e": "d"}
DIAMOND = {"top": "", "left": "top", "right": "top", "foot": "left, right"}


def stock(rig, plans, extra_check=""):
    """Each plan makes its own file, and its check needs its prerequisites' files too."""
    (rig.box.plans / "bugs/fix.md").unlink()
    rig.box.git("branch", "dev")
    for slug, needs in plans.items():
        tests = [f"test -f {name}.txt" for name in (slug, *filter(None, needs.split(", ")))]
        row = (f"Make {slug}.txt", f"{slug}.txt", " && ".join(tests) + extra_check)
        rig.box.plan(f"features/{slug}.md", steps=table(row), depends_on=needs or "none")

    def reply(request):
        if notes := re.findall(r"Put (\w+) in (\w+\.txt)", request.last):
            return whole(notes[-1][1], f"{notes[-1][0]}\n")
        name = re.findall(r"Make (\w+\.txt)", request.prompt)[-1]
        return whole(name, "mended\n" if "Address the review" in request.last else "first\n")

    return rig.serve(reply, tools=False, slots=2)


def night(rig, *flags):
    return rig.box.cli("up", "--until-idle", *flags, code=None)
