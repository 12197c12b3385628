"""Names as people type them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from defectbench.runtime.hashing import digest


def several(value: Any) -> tuple[Any, ...]:
    """From one value, a collection, or text with commas as on the command line."""
    if isinstance(value, str):
        return tuple(part for part in split_outside_brackets(value, ",") if part)
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) else (value,)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """The parts, stripped. A label such as `magic[sigma=0.3,sag=false]` stays whole."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "[") - (character == "]")
        if character == separator and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def file_name(text: str) -> str:
    """A user's name as one path component. Where characters had to go, a digest keeps it distinct."""
    safe = re.sub(r"[^\w +=,.-]", "_", text).strip(" .")[:60]
    return text if safe == text and text else f"{safe or '_'}-{digest(text)[:6]}"


def listing(names: Sequence[str], limit: int = 20) -> str:
    """Names for a message, cut short if they are many."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")
