"""Puts times into the form that events have."""

from google.protobuf.timestamp_pb2 import Timestamp


def timestamp(unix_time: float | None) -> Timestamp | None:
    """Returns the value for a field, which None leaves unset."""
    if unix_time is None:
        return None
    seconds, fraction = divmod(unix_time, 1)
    return Timestamp(seconds=int(seconds), nanos=int(fraction * 1e9))
