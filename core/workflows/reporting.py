"""Writing the report of a run that has other outputs."""

from __future__ import annotations

import html
from collections.abc import Callable
from pathlib import Path

from ..errors import Cancelled
from ..feedback import Feedback
from ..io.staging import write_text
from ..reports.document import Report

FAILURE_PAGE = '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>No report</title><p>{}</p></html>\n'


def write_report(draft: Path | None, build: Callable[[], Report], feedback: Feedback) -> None:
    """Build and write the report, if one was asked for. A failure to build it does not discard the other outputs.

    The page then gives the cause, so that the report of an earlier run is not left to describe the new outputs.
    """
    if draft is None:
        return
    try:
        page = build().html()
    except Cancelled:
        raise
    except Exception as cause:  # matplotlib and Jinja2 can raise any type
        reason = str(cause).rstrip(".") or type(cause).__name__
        message = f"The report could not be made: {reason}. The other outputs are complete."
        feedback.warn(message)
        page = FAILURE_PAGE.format(html.escape(message))
    write_text(draft, page.encode(errors="replace").decode())  # a file name can hold bytes that are not text
