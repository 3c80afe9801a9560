"""Hypothesis strategies that the translators' tests share."""

import copy

from hypothesis import strategies as st


@st.composite
def damaged(draw, recorded):
    """A recorded message, with one field at any depth missing, or its text replaced."""
    message = holder = copy.deepcopy(draw(st.sampled_from(recorded)))
    while True:
        key = draw(st.sampled_from([*holder] if isinstance(holder, dict) else range(len(holder))))
        if not (holder[key] and isinstance(holder[key], dict | list) and draw(st.booleans())):
            break
        holder = holder[key]
    if isinstance(holder[key], str) and draw(st.booleans()):
        holder[key] = draw(st.sampled_from(["", "\0\ud800", "novel"]))
    else:
        del holder[key]
    return message
