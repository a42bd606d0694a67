"""The profile for macOS, which these tests can only read."""

from anchor_tui.engine.commands.sandbox.policy import WRITE, Policy
from anchor_tui.engine.commands.sandbox.seatbelt import confined_arguments


def test_deeper_paths_come_later_and_no_path_is_part_of_the_profile(tmp_path):
    odd = tmp_path.resolve() / 'a") (allow default) ("'
    (odd / "private").mkdir(parents=True)
    policy = Policy("seatbelt")
    policy.limit(str(odd / "private"))
    policy.allow(str(odd), WRITE)
    _, _, profile, *rest = confined_arguments(policy, ["true"])
    assert rest == ["-D", f"P0={odd}", "-D", f"P1={odd}/private", "true"]
    *_, first, second = profile.split("\n")
    assert first.startswith("(allow file-read* file-write*") and second.startswith(
        "(deny file-read"
    )
    assert "allow default" not in profile and '"*:*"' not in profile
