"""Measures of the real engines, through omniloop and without it."""
