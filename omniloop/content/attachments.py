"""Images, which travel by reference."""

import hashlib
import re

from omniloop import v1

# The four formats that every engine takes.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def describe_image(data: bytes) -> v1.Attachment | None:
    """The reference to these bytes, or None if they are not a PNG, JPEG, GIF or WebP."""
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            digest = hashlib.sha256(data).hexdigest()
            return v1.Attachment(id=digest, media_type=media_type, size=len(data))
    return None
