"""Adding up what models bill."""

from omniloop import v1


def add_usage(total: v1.Usage, more: v1.Usage) -> None:
    """Adds to `total`. Its cost stays absent until some part has one."""
    for field, value in more.ListFields():
        setattr(total, field.name, getattr(total, field.name) + value)
