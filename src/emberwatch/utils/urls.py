"""Parsing of URLs as users type them, and redaction of their secrets."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from emberwatch.errors import EmberwatchError

MAX_PLAIN_SEGMENT_LENGTH = 15

_AUTHORITY_END = re.compile(r"[/?#]|$")
_QUERY_START = re.compile(r"\?[\w.-]+=|$")
_HOST_AND_PORT = re.compile(r"(\[[^\]]+\]|[\w.-]+)(:\d{1,5})?")
_IP_ADDRESS = re.compile(r"(\[[^\]]+\]|\d+(\.\d+){3})(:\d+)?")
_PLAIN_WORD = re.compile(r"([A-Z]?[a-z]+([A-Z][a-z]{2,})*|[A-Z]{1,5}|mp4|m3u8|mpeg4|av0)?\d{0,4}")
_SECRET_WORD = re.compile(r"key|token|secret|pass|pwd|auth", re.IGNORECASE)
_URL_START = re.compile(r"\b(?!models:|runs:)([a-z][a-z0-9]+):/+", re.IGNORECASE)  # `Path` collapses the two slashes


@dataclass(frozen=True, repr=False)
class ParsedUrl:
    scheme: str
    host: str
    port: int | None
    user: str
    password: str
    location: str
    """The host and port as they were typed."""
    tail: str
    """The path and the query."""

    @classmethod
    def parse(cls, text: str, schemes: Collection[str], description: str) -> "ParsedUrl":
        """Parse `text`, whose password may contain `@`, `/`, `#` or `?`, percent-encoded or not.

        Errors name the URL by `description`, and never quote `text`.
        """
        scheme, _, rest = text.strip().partition("://")
        if scheme.lower() not in schemes:
            prefixes = " or ".join(f"{name}://" for name in schemes)
            raise EmberwatchError(f"The URL of {description} must start with {prefixes}.")
        host_index = _find_host_index(rest)
        if host_index is None:
            raise EmberwatchError(
                f"The URL of {description} is ambiguous: an @ in it may end a password or belong to the path. "
                "In a password write / as %2F, ? as %3F and # as %23; in a path write @ as %40."
            )
        user, _, password = rest[:host_index].removesuffix("@").partition(":")
        remainder = rest[host_index:]
        try:
            parts = urlsplit(f"//{remainder}")
            port = parts.port
            if not parts.hostname or not parts.hostname.encode("idna") or not remainder.isprintable():
                raise ValueError
        except ValueError:
            raise EmberwatchError(f"The URL of {description} has no valid host and port.") from None
        tail = remainder[len(parts.netloc) :]
        return cls(scheme.lower(), parts.hostname, port, unquote(user), unquote(password), parts.netloc, tail)

    def format_url(self, with_credentials: bool = True) -> str:
        """Return the URL to connect to. Never show it: the path and the query may be secret too."""
        credentials = ""
        if with_credentials and (self.user or self.password):
            credentials = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@"
        return f"{self.scheme}://{credentials}{self.location}{self.tail}"

    @property
    def name(self) -> str:
        """The host, and the leading path segments that cannot be a stream key or a password."""
        segments = self.tail.partition("?")[0].rstrip("/").split("/")[1:]
        if self.scheme.startswith("rtmp"):  # by convention /APPLICATION/KEY
            segments = segments[:-1][:1]
        name = self.location
        for segment in segments:
            if not _is_plain_segment(segment):
                break
            name += f"/{segment}"
        return name

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.location}"


def is_url(text: str) -> bool:
    return "://" in text


def redact_credentials(text: str) -> str:
    """Return a path or URL, possibly mistyped, without anything that may be a password or a stream key."""
    if match := _URL_START.search(text):
        scheme = match[1].lower()
        try:
            url = ParsedUrl.parse(f"{scheme}://{text[match.end() :]}", [scheme], "a source")
        except EmberwatchError:
            return f"{scheme}://***"
        return f"{url!r}{'/***' if url.tail.strip('/') else ''}"
    if not text.startswith(("models:/", "runs:/")):
        text = re.sub(r"(?s)^.*:.*@", "***", text)
    return re.sub(rf"(?is)((?:{_SECRET_WORD.pattern})\w*=).+", r"\1***", text)


def _find_host_index(rest: str) -> int | None:
    """Return where the host starts in `rest`, the text after `://`, or None if two readings are plausible.

    RFC 3986 ends the authority at the first `/`, `?` or `#`. That reading holds unless one of those characters
    evidently belongs to a password.
    """
    authority = _get_authority(rest)
    standard_index = authority.rfind("@") + 1
    standard_host = authority[standard_index:]
    later_indices = [match.end() for match in re.finditer("@", rest) if match.start() > len(authority)]
    query_index = next(_QUERY_START.finditer(rest)).start()
    path_indices = [index for index in later_indices if index <= query_index]
    if ":" not in authority or not later_indices or _IP_ADDRESS.fullmatch(standard_host):
        return standard_index
    if not _HOST_AND_PORT.fullmatch(standard_host):
        candidates = path_indices or later_indices[:1]
        return next((index for index in candidates if _is_qualified_host(rest[index:])), candidates[-1])
    if not path_indices or "=" in rest[len(authority) : path_indices[-1]]:  # as in /user=a&password=p@ss
        return standard_index
    later_host = _get_authority(rest[path_indices[-1] :])
    if not _HOST_AND_PORT.fullmatch(later_host):
        return standard_index
    is_later_host_certain = ":" in later_host or bool(_IP_ADDRESS.fullmatch(later_host))
    if _is_qualified_host(standard_host):
        return None if is_later_host_certain else standard_index
    return path_indices[-1] if is_later_host_certain else None


def _get_authority(rest: str) -> str:
    return rest[: next(_AUTHORITY_END.finditer(rest)).start()]


def _is_qualified_host(rest: str) -> bool:
    match = _HOST_AND_PORT.fullmatch(_get_authority(rest))
    return match is not None and ("." in match[1] or match[1] == "localhost" or match[1].startswith("["))


def _is_plain_segment(segment: str) -> bool:
    """Return True if `segment` reads as words with short numbers, as `stream1` does and a random key does not."""
    if len(segment) > MAX_PLAIN_SEGMENT_LENGTH or _SECRET_WORD.search(segment):
        return False
    return all(_PLAIN_WORD.fullmatch(word) for word in re.split(r"[._-]", segment))
