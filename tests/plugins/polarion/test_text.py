import pytest

from norns_polarion.markdown import from_html, render, survives


@pytest.mark.parametrize(
    "markdown",
    [
        "Promise<string> and `snake_case_name`",
        "# Title\n\n- one\n- two\n\n1. first\n2. second",
        "```python\nif a < b:\n    pass\n```",
        "| a | b |\n| --- | --- |\n| 1 | **2** |",
        "[link](https://example.com/a_b?c=1&d=2) and ~~gone~~",
    ],
)
def test_markdown_comes_back_as_it_was_written(markdown):
    assert from_html(render(markdown)) == markdown
    assert survives(render(markdown))


def test_markdown_cannot_carry_markup_or_scripts():
    assert (
        render("<script>x</script> [a](javascript:b)")
        == "<p>&lt;script&gt;x&lt;/script&gt; [a](javascript:b)</p>"
    )


@pytest.mark.parametrize(
    ("html", "shown"),
    [
        ('<span class="polarion-rte-link" data-item-id="A-1" data-scope="P"></span>', "[P/A-1]"),
        ('<span class="polarion-rte-link" data-item-id="A-1" data-custom-label="here"></span>', "here [A-1]"),
        ('<div id="polarion_wiki macro name=module-workitem;params=id=A-2|layout=1"></div>', "[A-2]"),
        ('<div id="polarion_wiki macro name=toc"></div>', "[macro: toc]"),
        ('<span style="font-weight: bold; font-style: italic">x</span>', "***x***"),
        ('<span style="color: red">x</span>', "x"),
        ('<img src="workitemimg:1-a.png" style="width: 5px"/>', "![](workitemimg:1-a.png)"),
    ],
)
def test_polarions_own_markup_is_shown_and_known_to_be_lossy(html, shown):
    assert from_html(html) == shown
    assert not survives(html)
