"""What an HTTP failure means: try again, give up on the row, or stop the run."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from calibrant.core.errors import CalibrantError, RowError, RunStoppedError, TransientError

_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)|billing_error"
    r'|credit balance is too low|API usage limits|"quotaId":\s*"[^"]*PerDay'
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|prompt is too long|exceeds the maximum number of tokens|maximum context length"
    r"|exceed_context_size_error|(exceeds|longer than) the context length|Input is too long|greater than max_model_len"
)
_ACCOUNT_OR_MODEL = re.compile(
    r"(?i)not a valid model|invalid[ _]model|model_not_found|unknown[ _]model|model identifier is invalid"
    r"|on-demand throughput|DeploymentNotFound|organization_on_hold|organization has been disabled"
    r"|account_deactivated|billing_not_active|location is not supported|unsupported_country|FAILED_PRECONDITION"
)
_NO_IMAGES = re.compile(
    r"(?i)\bimage(s|_url| input)? (is|are) (not|only) supported|supports? (image|vision)|not a multi-?modal model"
)
_FILTERED = re.compile(r"content_filter|ResponsibleAIPolicyViolation|moderation|flagged")
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')


def provider_failure(judge: str, status: int, headers: Mapping[str, str], body: str, said: str) -> CalibrantError:
    """Classify a judge provider's error reply. `said` is its message, fit to be shown."""
    heard = f"{judge} answered {status}: {said}"
    if status == 402 and (wait := _wait(headers, "")) is not None:
        return TransientError("rate_limited", heard, wait)  # OpenRouter holds credit for the calls in flight.
    if status == 402 or _OUT_OF_QUOTA.search(body):
        return RunStoppedError(f"{heard}\nThe account is out of quota or credit. Top it up, then run again.")
    if status == 413 or _TOO_LONG.search(body):
        return RowError("prompt_too_long", f"The row does not fit the judge's context. {heard}")
    if _NO_IMAGES.search(said):
        return RowError("media_unsupported", f"The judge cannot be shown the row's image. {heard}")
    if status in (400, 422) and _ACCOUNT_OR_MODEL.search(body):
        return RunStoppedError(f"{heard}\nCheck the model's name, the account and its region.")
    if status in (400, 403) and _FILTERED.search(body):
        return RowError("blocked", f"A content filter blocked this row. {heard}")
    if status in (401, 403) or "API_KEY_INVALID" in body:
        return RunStoppedError(f"{heard}\nCheck the API key and its permissions.")
    if status == 404:
        return RunStoppedError(f"{heard}\nCheck the model's name and the base URL.")
    return http_failure(status, headers, body, heard)


def http_failure(status: int, headers: Mapping[str, str], body: str, message: str) -> RowError:
    # A gateway may give up on a call that the model behind it goes on to finish.
    may_be_billed = status == 408 or status >= 500
    passing = status in (408, 409, 429) or status >= 500
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
        code = "rate_limited" if status == 429 else "server_error"
        return TransientError(code, message, _wait(headers, body), may_be_billed=may_be_billed)
    return RowError("request_refused", message, may_be_billed=may_be_billed)


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that the server asks us to wait, if it says."""
    if delay := _RETRY_DELAY.search(body):
        return float(delay[1])
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    try:
        return max(0.0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return None
