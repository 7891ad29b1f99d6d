import re

from hypothesis import given, settings
from hypothesis import strategies as st

from norns_upstream.pins import safe_names

own_names = st.lists(st.text(min_size=1, max_size=60) | st.text("aB-_.", min_size=1, max_size=4), unique=True)


def test_common_styles_become_snake_case():
    names = safe_names(["get-sum", "readFile", "fs.Stat", "git_log", "API v2"], 30, {})
    assert sorted(names.values()) == ["api_v2", "fs_stat", "get_sum", "git_log", "read_file"]


def test_a_tool_whose_own_name_is_safe_keeps_it_in_a_clash():
    names = safe_names(["get-sum", "getSum", "get_sum"], 30, {})
    assert names["get_sum"] == "get_sum"
    assert re.fullmatch("get_sum_[0-9a-f]{6}", names["get-sum"])


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(own_names, own_names, st.integers(8, 38))
def test_names_are_safe_unique_and_stable(first, later, room):
    names = safe_names(first, room, {})
    assert names == safe_names(first[::-1], room, {})
    grown = safe_names(later + first, room, names)
    assert grown.items() >= names.items()
    assert set(grown) == {*first, *later}
    assert len(set(grown.values())) == len(grown)
    assert all(re.fullmatch(f"[a-z0-9_]{{1,{room}}}", name) for name in grown.values())
