import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anchor_tui.engine.fleet.reasoning import ThinkSplitter

ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
KEPT = [
    f"```\n{FINAL}\n```",
    "a < b <thin",
    'Strip "<think>" first.',
    "Use `<think>` and `a </think>`.",
    "```py\nx = <think>\n</think>\n```",
    "````md\n```\n<think>\n````",
    "<<<<<<< SEARCH\n<think>\n=======\n</think>\n>>>>>>> REPLACE",
    "@@ -1 +1 @@\n-<think>\n+</think>",
]


@pytest.mark.parametrize(
    ("content", "text", "reasoning"),
    [
        ("\n<think>a</think>\n\nb", "b", "a"),
        ("<think>a</think>b <think>c</think> d", "b d", "ac"),
        ("<think>```\n## Result", "", "```\n## Result"),
        ("```\nx\n```\n<think>a", "```\nx\n```", "a"),
        ("```\ndraft\n```\n</think>\nb", "b", "```\ndraft\n```"),
        ('I say "hi"</think>\n\nb', "b", 'I say "hi"'),
        ("<think>a</think>b</think>c", "b</think>c", "a"),
        ("<thought>```\ndraft\n```</thought>b", "b", "```\ndraft\n```"),
        ("[THINK]a[/THINK]b[1]", "b[1]", "a"),
        ("<|channel>thought\na<channel|>b", "b", "a"),
        ("```py\ndraft\n</think>\n```py\nb\n```", "```py\nb\n```", "```py\ndraft"),
        ("```\ndraft\n</think>\n```\nb\n```", "```\nb\n```", "```\ndraft"),
        (f"{ANALYSIS}```\ndraft<|end|><|start|>assistant{FINAL}b<|return|>", "b", "```\ndraft"),
        (f"{ANALYSIS}a", "", "a"),
        *((kept, kept, "") for kept in KEPT),
    ],
)
@settings(max_examples=15)
@given(cuts=st.sets(st.integers(0, 60)))
def test_the_result_is_the_same_however_the_stream_is_cut(content, text, reasoning, cuts):
    splitter = ThinkSplitter(lambda *_: None)
    edges = [0, *sorted(cuts)]
    for start, end in zip(edges, [*edges[1:], None], strict=True):
        splitter.add_content(content[start:end])
    assert splitter.finish() == (text, reasoning)
