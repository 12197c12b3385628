"""Files named after what people typed."""

import re

from defectbench.runtime.hashing import digest


def file_name(text: str) -> str:
    """A user's name as one path component. Where characters had to go, a digest keeps it distinct."""
    safe = re.sub(r"[^\w +=,.-]", "_", text).strip(" .")[:60]
    return text if safe == text and text else f"{safe or '_'}-{digest(text)[:6]}"
