"""Any exception as one line for a person."""

import os
import traceback


def explain(error: BaseException) -> str:
    if os.environ.get("JAXDEBLUR_TRACEBACK"):
        traceback.print_exception(error)
    text = " ".join(line.strip() for line in str(error).splitlines())
    # XLA and OpenCV have one exception class each for all their errors, so only the text tells.
    marks = "RESOURCE_EXHAUSTED", "Out of memory", "Insufficient memory", "bad_alloc"
    if isinstance(error, MemoryError) or any(mark in text for mark in marks):
        return "out of memory" + (f" ({text})" if text else "") + "; close other programs, or crop the picture"
    if isinstance(error, ValueError | OSError) and text:
        return text
    cause = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return f"unexpected {cause}; JAXDEBLUR_TRACEBACK=1 shows where"
