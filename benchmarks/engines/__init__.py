"""These modules measure the real engines, through omniloop and without it."""
