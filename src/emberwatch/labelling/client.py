"""A client for one Label Studio project, over label-studio-sdk, that translates failures into user-facing errors."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from emberwatch import CLASSES
from emberwatch.drawing import COLORS
from emberwatch.errors import EmberwatchError
from emberwatch.labelling.server import get_local_url, read_local_token
from emberwatch.utils.files import read_json, write_json
from emberwatch.utils.ports import LOOPBACK_HOST

URL_ENV, TOKEN_ENV, PROJECT_ENV = "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY", "LABEL_STUDIO_PROJECT"
DEFAULT_TITLE = "Emberwatch"
PROJECT_IDS_FILE = "label-studio-projects.json"
IMPORT_TIMEOUT_S = 300
_POLL_INTERVAL_S = 0.5
_REQUEST_TIMEOUT_S = 60
_LABELS = "".join(f'<Label value="{name}" background="#{bytes(COLORS[name]).hex()}"/>' for name in CLASSES)
LABEL_CONFIG = f"""<View>
  <Header value="Box all fire and smoke. If there is none, delete any boxes and submit. Skip what you cannot tell."/>
  <RectangleLabels name="label" toName="image" canRotate="false">{_LABELS}</RectangleLabels>
  <Image name="image" value="$image" zoomControl="true" maxHeight="calc(100vh - 320px)"/>
</View>"""

Task = dict[str, Any]


class NotConfiguredError(EmberwatchError):
    """No Label Studio is configured or was ever started."""


class ImageUnavailableError(EmberwatchError):
    """The image of one task cannot be downloaded."""


class LabelStudioProject:
    """`id` is None until the project exists.

    A project's id is stored in `ids_path` under its server and title, so that it is still found after a rename.
    """

    def __init__(self, url: str, token: str, title: str, ids_path: Path) -> None:
        self.url, self.title, self._ids_path = url, title, ids_path
        is_remote = httpx.URL(url).host not in (LOOPBACK_HOST, "localhost")
        self._http = httpx.Client(timeout=httpx.Timeout(_REQUEST_TIMEOUT_S, connect=5), trust_env=is_remote)
        with self._translate_errors():
            # No retries: an import that failed after it was stored would be stored twice.
            self._sdk: Any = LabelStudio(
                base_url=url, api_key=token, httpx_client=self._http, timeout=_REQUEST_TIMEOUT_S, max_retries=0
            )
            self.id = self._find_project()

    @property
    def page_url(self) -> str:
        return f"{self.url}/projects/{self.id}/data"

    def create_if_missing(self) -> None:
        if self.id is not None:
            return
        if self.title.isdecimal():
            raise EmberwatchError(f"Label Studio at {self.url} has no project with the id {self.title}.")
        with self._translate_errors():
            self.id = self._remember_project(self._sdk.projects.create(title=self.title, label_config=LABEL_CONFIG))

    def list_tasks(self, with_annotations: bool = False) -> list[Task]:
        """Return every task in the format of Label Studio's JSON export."""
        if self.id is None:
            return []
        fields = None if with_annotations else "id,data"  # including `annotations` by name returns them empty
        with self._translate_errors():
            tasks = self._sdk.tasks.list(
                project=self.id, fields="all", include=fields, page_size=500, resolve_uri=False
            )
            return [task.model_dump(mode="json", exclude_unset=True, warnings=False) for task in tasks]

    def upload_image(self, name: str, jpeg: bytes) -> str:
        """Store an image without creating a task, and return its URL path. The SDK has no call for this."""
        with self._translate_errors():
            response = self._http.post(
                f"{self.url}/api/projects/{self.id}/import",
                params={"commit_to_project": "false"},
                files={name: (name, jpeg, "image/jpeg")},
                headers=self._sdk.get_auth_headers(),
            )
            result = self._wait_for_import(response.raise_for_status().json())
            stored_path = str(self._sdk.files.get(result["file_upload_ids"][0]).file)
        return f"{httpx.URL(self.url).path.rstrip('/')}/data/upload/{stored_path.rpartition('upload/')[2]}"

    def import_tasks(self, tasks: list[Task]) -> None:
        """Create `tasks`, and return once the server has stored them."""
        with self._translate_errors():
            url = f"{self.url}/api/projects/{self.id}/import"
            response = self._http.post(url, json=tasks, headers=self._sdk.get_auth_headers())
            self._wait_for_import(response.raise_for_status().json())

    def download_image(self, image_url: str) -> bytes:
        """Return an image that this server stores. The token is sent nowhere else, whatever `image_url` is."""
        url = urljoin(f"{self.url}/", image_url)
        if not url.startswith(f"{self.url}/"):
            raise ImageUnavailableError("its image is not stored in Label Studio")
        with self._translate_errors():
            response = self._http.get(url, headers=self._sdk.get_auth_headers())
        if not response.is_success:
            raise ImageUnavailableError(f"Label Studio cannot provide its image (HTTP {response.status_code})")
        return response.content

    def _find_project(self) -> int | None:
        """Return the id of the remembered project, else of the oldest with this title, else the title as an id."""
        remembered = self._read_project_ids().get(self._get_project_key())
        project = self._get_project(remembered["id"]) if remembered else None
        if project and remembered and str(project.created_at) == remembered["created_at"]:  # a new server reuses ids
            return int(project.id)
        projects = self._sdk.projects.list(title=self.title, include="id,title,created_at")
        if matches := [project for project in projects if project.title == self.title]:
            return self._remember_project(min(matches, key=lambda project: project.id))
        return int(self.title) if self.title.isdecimal() and self._get_project(int(self.title)) else None

    def _get_project(self, project_id: int) -> Any:
        try:
            return self._sdk.projects.get(project_id)
        except ApiError as error:
            if error.status_code != httpx.codes.NOT_FOUND:
                raise
            return None

    def _get_project_key(self) -> str:
        """Omit a local server's port, which can change at each start."""
        return f"{'local' if self.url == get_local_url(self._ids_path.parent) else self.url} {self.title}"

    def _read_project_ids(self) -> dict[str, Any]:
        try:
            return dict(read_json(self._ids_path))
        except (OSError, ValueError, TypeError):  # the title then finds the project
            return {}

    def _remember_project(self, project: Any) -> int:
        record = {"id": project.id, "created_at": str(project.created_at)}
        write_json(self._ids_path, self._read_project_ids() | {self._get_project_key(): record})
        return int(project.id)

    def _wait_for_import(self, result: dict[str, Any]) -> dict[str, Any]:
        """Return the final result. Editions other than Community respond with the id of a background import."""
        if "import" not in result:
            return result
        url, deadline = (
            f"{self.url}/api/projects/{self.id}/imports/{result['import']}/",
            time.monotonic() + IMPORT_TIMEOUT_S,
        )
        while time.monotonic() < deadline:
            result = self._http.get(url, headers=self._sdk.get_auth_headers()).raise_for_status().json()
            if result["status"] == "completed":
                return result
            if result["status"] == "failed":
                raise EmberwatchError(f"Label Studio failed to import the frames: {str(result.get('error'))[:300]}")
            time.sleep(_POLL_INTERVAL_S)
        raise EmberwatchError(f"Label Studio did not finish an import within {IMPORT_TIMEOUT_S} s. Push again later.")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Replace the SDK's messages, which can quote request headers."""
        try:
            yield
        except httpx.TransportError as error:
            raise EmberwatchError(
                f"Label Studio at {self.url} does not respond ({type(error).__name__}). Start it, or correct {URL_ENV}."
            ) from None
        except ApiError as error:
            raise self._make_http_error(error.status_code, error.body) from None
        except httpx.HTTPStatusError as error:
            is_json = error.response.headers.get("content-type") == "application/json"
            raise self._make_http_error(error.response.status_code, is_json and error.response.json()) from None

    def _make_http_error(self, status_code: int | None, body: Any) -> EmberwatchError:
        if status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            return EmberwatchError(
                f"Label Studio at {self.url} refused the token. Set {TOKEN_ENV} to one from Account & Settings."
            )
        if isinstance(body, dict) and (reason := body.get("validation_errors") or body.get("detail")):
            return EmberwatchError(f"Label Studio refused a request for project {self.title!r}: {str(reason)[:300]}")
        return EmberwatchError(
            f"{self.url} gave an unexpected response (HTTP {status_code}). Check that it is Label Studio."
        )


def connect_project(
    state_directory: Path, url: str | None = None, token: str | None = None, project: str | None = None
) -> LabelStudioProject:
    """Connect to `project`, a title or an id. Defaults come from the environment, else from the local server."""
    local_url = get_local_url(state_directory)
    given_url = url or os.environ.get(URL_ENV) or local_url
    if not given_url:
        if read_local_token(state_directory):
            raise EmberwatchError("The local Label Studio is not running. Start it with `emberwatch label studio`.")
        raise NotConfiguredError(
            f"No Label Studio is set up. Run `emberwatch label studio`, or set {URL_ENV} and {TOKEN_ENV}."
        )
    url = _parse_server_url(given_url)
    token = token or os.environ.get(TOKEN_ENV, "").strip()
    if not token and url.replace("//localhost:", f"//{LOOPBACK_HOST}:") == local_url:
        token = read_local_token(state_directory)
    if not token or not (token.isascii() and token.isprintable()):
        raise EmberwatchError(f"Label Studio at {url} needs a token. Set {TOKEN_ENV} to one from its settings.")
    title = project or os.environ.get(PROJECT_ENV) or DEFAULT_TITLE
    return LabelStudioProject(url, token, title, state_directory / PROJECT_IDS_FILE)


def _parse_server_url(text: str) -> str:
    """Return the server's base URL. `text` may be the URL of a project's page."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise EmberwatchError(f"Label Studio's URL must look like http://{LOOPBACK_HOST}:8080, with no password in it.")
    base_path = re.sub(r"/projects(/.*)?$", "", url.path)
    return str(url.copy_with(path=base_path, query=None, fragment=None)).rstrip("/")
