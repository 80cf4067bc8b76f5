from hypothesis import given, settings
from hypothesis import strategies as st

from fenlei.inference.engine import group_by_length


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 64), max_size=200))
def test_groups_hold_every_window_once_within_their_bounds(lengths):
    groups = list(group_by_length(lengths, most_tokens=256, most_padding=20))
    assert sorted(at for group in groups for at in group) == list(range(len(lengths)))
    for group in groups:
        own = [lengths[at] for at in group]
        assert len(own) * max(own) <= min(256, sum(own) + 20)
