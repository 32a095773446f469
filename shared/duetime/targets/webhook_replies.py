"""What a webhook's HTTP response means for its task."""

import re
from collections.abc import Sequence
from datetime import UTC
from email.utils import parsedate_to_datetime
from math import ceil

from duetime.model.outcome import DELIVERED, Reply
from duetime.model.redaction import redacted, with_reply_text
from duetime.model.target import Kind
from duetime.model.times import DAY, EPOCH, SECOND, millis
from duetime.targets.driver import failure
from duetime.targets.http import Response

MAX_RETRY_AFTER_MS = DAY

# A header that was sent twice arrives as a list.
_SECONDS = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *s?(?:,.*)?", re.ASCII | re.IGNORECASE)


def reply_for(kind: Kind, response: Response, credentials: Sequence[str], now: int) -> Reply:
    """`credentials` are those that the request carried. None of them is kept in the error."""
    status = response.status
    if 200 <= status < 300:
        return DELIVERED
    if 300 <= status < 400:
        location = redacted(response.headers.get("location", "nowhere"), credentials).partition("?")[0]
        return failure(f"HTTP {status}, a redirect to {location:.200}. Redirects are not followed.", lasting=True)
    error = with_reply_text(f"HTTP {status}.", redacted(response.body.decode(errors="replace"), credentials))
    return failure(error, lasting=not kind.error_passes(status, ""), retry_after=_retry_after(response, now))


def _retry_after(response: Response, now: int) -> int:
    value = response.headers.get("retry-after", "").strip()
    if seconds := _SECONDS.fullmatch(value):
        return ceil(min(float(seconds[1]) * SECOND, MAX_RETRY_AFTER_MS))
    try:
        moment = parsedate_to_datetime(value)
        # One of HTTP's three forms of date names no zone.
        wait = millis(moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) - now
    except (ValueError, OverflowError):
        return 0
    return min(max(wait, 0), MAX_RETRY_AFTER_MS)
