"""Holds the parts of `omniloop chat`. See docs/chat.md."""
