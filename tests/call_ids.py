"""Makes the scripted model act like a provider that gives every tool call the same id."""

import json
import re
from unittest import mock

from omniloop.testing import delivery

CALL_ID = re.compile(rb'"(?:call|toolu)_[0-9a-f]{24}"')


def one_call_id(call_id):
    """Gives a context manager, within which every streamed call has this id."""
    steps, quoted = delivery._steps, json.dumps(call_id).encode()

    def with_one_id(*arguments):
        for step in steps(*arguments):
            yield CALL_ID.sub(quoted, step) if isinstance(step, bytes) else step

    return mock.patch.object(delivery, "_steps", with_one_id)
