"""The translation of events into ACP's updates."""

from acp import schema
from hypothesis import given
from hypothesis import strategies as st

from omniloop.acp.prompts import read_prompt
from omniloop.acp.updates import Updates, changes_in
from omniloop.kit import reports
from omniloop.kit.native import diff_of
from tests.support import translated_events

SHORT_FILES = st.lists(st.text("ab-+@\\ \r", max_size=4), max_size=3).map("\n".join)


@given(st.none() | SHORT_FILES, SHORT_FILES)
def test_a_diff_gives_back_the_old_and_the_new_text(old, new):
    changes = list(changes_in("/f", diff_of("/f", old, new).unified_diff))
    assert old == new or changes == [{"type": "diff", "path": "/f", "oldText": old, "newText": new}]


def test_a_dropped_reply_is_said_to_be_dropped_and_deltas_are_joined():
    batch = [reports.TextDelta(0, "a"), reports.TextDelta(0, "b"), reports.ReplyDiscarded("Cut.")]
    events = translated_events([*batch, reports.TextDone(0, "c"), reports.ReplyDone()])
    first, remark, last = (update["content"]["text"] for update in Updates("/").of_all(events))
    assert (first, last) == ("ab", "c")
    assert "was dropped. Cut." in remark


def test_an_embedded_file_that_is_no_image_is_named():
    pdf = schema.BlobResourceContents(uri="file:///a.pdf", blob="AA==", mime_type="application/pdf")
    block = schema.EmbeddedResourceContentBlock(type="resource", resource=pdf)
    assert read_prompt([block]) == ("/a.pdf", [])
