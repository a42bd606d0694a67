from tests.app.driver import SMALL, Driver, make_app, running


def test_a_flow_in_the_app(box, tidy, snap_compare):
    async def drive(pilot):
        app = Driver(pilot)
        await app.until(lambda: app.app.live.fleet)
        await app.press("F")
        await app.see("flows/tidy.flow.md", "lifecycle")
        await app.press("enter")
        await app.see("suggests: run the formatter first")

    assert snap_compare(make_app(box.project), terminal_size=SMALL, run_before=drive)


async def test_what_can_happen_to_the_selected_plan(box):
    box.plan("features/x.md", title="[red]Export", depends_on="schema")
    async with running(box.project, SMALL) as app:
        await app.press("f")
        await app.see("[red]Export", "p       Park the plan", "Not now deps UNMET: schema")
