"""Telling the team: one signed request for each change, in the Standard Webhooks format."""

import base64
import binascii
import hmac
import json
import time
from collections.abc import Mapping
from typing import Any

from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.core.secrets import Secrets
from calibrant.monitoring.context import MonitorContext
from calibrant.monitoring.monitor import MonitoredMetric
from calibrant.project.alerts import timestamp
from calibrant.project.evidence import Standing
from calibrant.project.live import Webhook
from calibrant.runs.addresses import ForbiddenAddressError, guarded_session
from calibrant.store.drift import WebhookDelivery

_TIMEOUT_SECONDS = 10
RETRY_SECONDS = (5, 60, 300, 1800, 7200, 18_000, 36_000, 36_000)
_ENCODED_KEY = "whsec_"


def announce_changes(
    context: MonitorContext, metric: MonitoredMetric, standing: Standing, told: list[str]
) -> list[str]:
    """Queue a delivery for each change that the ids in `told` do not cover. Gives the ids that now stand."""
    name, now = context.monitor.name, context.clock()
    about = [name, metric.key, metric.contract, standing.calibration]
    alerts = [due for due in standing.alerts if due.monitor in ("", name)]
    changes = {digest([about, due.cause, due.subject], 32): ("due", due) for due in alerts}
    if standing.evidence and alerts and alerts[0].is_overdue(now):
        changes[digest([about, "overdue"], 32)] = ("overdue", alerts[0])
    payloads: dict[str, Mapping[str, Any]] = {
        key: {"type": f"recalibration.{kind}", "text": f"{metric.name}: {due.sentence(now)}", **due.as_dict(now)}
        for key, (kind, due) in changes.items()
    }
    if told and not changes:
        text = f"{metric.name}: no recalibration is due any more."
        payloads[digest([about, "cleared", told], 32)] = {"type": "recalibration.cleared", "text": text}
    for order, (delivery_id, payload) in enumerate(payloads.items()):
        if delivery_id not in told:
            whose = {"timestamp": timestamp(now), "monitor": name, "metric": metric.key, "contract": metric.contract}
            context.store.drift.announce(name, delivery_id, {**payload, **whose}, now - 1e-3 + order * 1e-5)
    return list(changes)


async def deliver(context: MonitorContext) -> int:
    """Send the deliveries that are due, in order. Gives how many arrived."""
    drift, webhook, arrived = context.store.drift, context.monitor.live.webhook, 0
    while webhook and (delivery := drift.next_delivery(context.monitor.name, context.clock())):
        problem = await _send(webhook, delivery)
        tries_again = problem and delivery.tries < len(RETRY_SECONDS)
        drift.end_delivery(
            delivery.id, problem, context.clock() + RETRY_SECONDS[delivery.tries] if tries_again else None
        )
        arrived += not problem
    return arrived


async def _send(webhook: Webhook, delivery: WebhookDelivery) -> str:
    """Gives what went wrong, if anything. That never names the URL, which may be a secret."""
    import aiohttp

    try:
        secrets = Secrets([webhook.url, webhook.secret], "The webhook")
        body, sent_at = json.dumps(delivery.payload), str(int(time.time()))
        headers = {
            "content-type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": sent_at,
            "webhook-signature": _signature(secrets.fill(webhook.secret, str), f"{delivery.id}.{sent_at}.{body}"),
        }
        url = secrets.fill(webhook.url, str)
        async with (
            guarded_session(url, _TIMEOUT_SECONDS) as client,
            client.post(url, data=body, headers=headers, allow_redirects=False) as reply,
        ):
            return "" if 200 <= reply.status < 300 else f"The webhook answered {reply.status}."
    except (UsageError, ForbiddenAddressError) as error:
        return str(error)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return f"The webhook could not be reached ({type(error).__name__}). Check its URL."


def _signature(secret: str, signed: str) -> str:
    key = secret.encode()
    if secret.startswith(_ENCODED_KEY):
        try:
            key = base64.b64decode(secret.removeprefix(_ENCODED_KEY) + "==")
        except binascii.Error:
            raise UsageError(f"The webhook's secret starts with {_ENCODED_KEY}, so the rest must be base64.") from None
    return f"v1,{base64.b64encode(hmac.digest(key, signed.encode(), 'sha256')).decode()}"
