"""Sending one message through Apprise, with a failure reason that contains no secret."""

import logging
import re

import apprise
from apprise.attachment.memory import AttachMemory

from emberwatch.errors import EmberwatchError
from emberwatch.events.notifier import DeliveryError, UnreachableError

RESPONSE_TIMEOUT_S = 30.0  # with Apprise's 4 s, a slow service would get the same message again and again

# Apprise's log lines quote URLs, tokens and addresses, so only these fragments of them are ever shown.
_CONNECTION_PATTERNS = (
    (r"\[Errno -?\d+\] (?!Broken pipe|Connection reset)([A-Za-z ]+)", "{0}"),
    (r"\[SSL: (\w+)\]", "TLS error {0}"),
    (r"Socket Exception:.*\((53[045]), b", "the mail server refused the login (SMTP {0})"),
)
_MESSAGE_PATTERNS = (
    (r"Socket Exception:.*\(([45]\d\d), b", "the mail server refused the message (SMTP {0})"),
    (r"(?:error|status|code)\W{1,3}([345]\d\d)\b", "HTTP {0}"),
    (
        r"(timed out|Connection reset|(?:STARTTLS|SMTP AUTH) extension not supported|Connection unexpectedly closed)",
        "{0}",
    ),
)

_apprise_log = logging.getLogger("apprise")
_apprise_log.propagate = False
_apprise_log.setLevel(logging.DEBUG)  # the cause of a failure is logged only at this level


def create_service(url: str) -> apprise.NotifyBase:
    """Return Apprise's plugin for `url`. The error for an invalid one does not quote it."""
    # With a service timeout, Apprise sends from one shared thread pool, which a hung service could exhaust.
    asset = apprise.AppriseAsset(
        service_timeout=0, app_id="Emberwatch", app_desc="Emberwatch", image_url_mask="", image_url_logo=""
    )
    service = apprise.Apprise.instantiate(url.strip(), asset=asset)
    if service is None:
        hint = "Put a plain HTTP endpoint under `webhooks`" if url.startswith("http") else "Check its scheme and tokens"
        raise EmberwatchError(f"This is not a valid Apprise URL, such as ntfys://HOST/TOPIC or mailtos://.... {hint}.")
    if not service.enabled:
        raise EmberwatchError(f"Apprise needs a further Python package for {service.service_name}; see its manual.")
    if "rto=" not in url:
        service.socket_read_timeout = max(service.socket_read_timeout, RESPONSE_TIMEOUT_S)
    return service


def send_message(url: str, title: str, body: str, is_alarm: bool, jpeg: bytes | None) -> None:
    """Send a plain-text message, or raise `DeliveryError`. Each call has its own plugin, so calls may overlap."""
    service = create_service(url)
    attachment = AttachMemory(jpeg, "snapshot.jpg", "image/jpeg") if jpeg and service.attachment_support else None
    result = apprise.Apprise([service]).notify(
        body,
        title,
        apprise.NotifyType.FAILURE if is_alarm else apprise.NotifyType.WARNING,
        apprise.NotifyFormat.TEXT,
        attach=attachment,
        log_level=logging.DEBUG,
    )
    if not result:
        raise _create_error("\n".join(entry.message for entry in result.logs()))


def _create_error(log_text: str) -> DeliveryError:
    for error_class, patterns in ((UnreachableError, _CONNECTION_PATTERNS), (DeliveryError, _MESSAGE_PATTERNS)):
        for pattern, template in patterns:
            if match := re.search(pattern, log_text):
                return error_class(template.format(match[1].strip()))
    return DeliveryError("the service did not accept the message")
