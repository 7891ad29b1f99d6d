import pytest

from norns_mcp.files import parse_toml
from tests.support.refusals import refused


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('a = 1\r\nname =\u00a0"x"', "NO-BREAK SPACE"),
        ("name = \u201cx\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ('```toml\nname = "x"\n```', "Markdown fence"),
        ("name =\n", "line 1"),
        ('name = "x', "end of document"),
    ],
)
def test_toml_that_only_looks_right_is_refused_with_its_cause(text, cause):
    with refused("invalid", cause):
        parse_toml(text, "board.toml")
