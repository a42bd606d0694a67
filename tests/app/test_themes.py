import pytest
from rich.color import Color, ColorSystem

from anchor_tui.styles.themes import themes_for, tones


@pytest.mark.parametrize(
    ("name", "system"), [("256", ColorSystem.EIGHT_BIT), ("standard", ColorSystem.STANDARD)]
)
def test_with_fewer_colours_no_text_gets_the_colour_behind_it(name, system):
    for theme in themes_for(name):
        behind = (theme.background, theme.surface, theme.panel, theme.variables["selection"])
        grounds = {Color.parse(colour).downgrade(system).number for colour in behind}
        for tone, style in tones(theme.name).items():
            if tone != "rule" and style.color and not style.bgcolor:
                assert style.color.downgrade(system).number not in grounds, (theme.name, tone)
