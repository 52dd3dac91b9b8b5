"""Validation of query parameters and JSON bodies. An error is a 400 response that names the parameter."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request

from emberwatch.utils.settings import format_validation_error

MAX_JSON_BYTES = 100_000

Timestamp = Annotated[datetime, AfterValidator(lambda value: value if value.tzinfo else value.replace(tzinfo=UTC))]
"""ISO 8601, in UTC unless it has an offset, or Unix time."""


class RequestModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class PageQuery(RequestModel):
    limit: int = Field(100, ge=1, le=1000)
    camera: str | None = None
    before: str | None = None


Model = TypeVar("Model", bound=RequestModel)


def parse_parameters(model: type[Model], pairs: Iterable[tuple[str, Any]]) -> Model:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise HTTPException(400, f"`{name}` has two values. Give it once.")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["type"] == "extra_forbidden":
            message = f"`{first_error['loc'][0]}` is not an option. The options are {', '.join(model.model_fields)}."
            raise HTTPException(400, message) from None
        raise HTTPException(400, format_validation_error(first_error)) from None


def parse_query(request: Request, model: type[Model]) -> Model:
    return parse_parameters(model, request.query_params.multi_items())


async def parse_json_body(request: Request, model: type[Model]) -> Model:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_JSON_BYTES:
            raise HTTPException(413, f"The body is over {MAX_JSON_BYTES} bytes.")
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(400, format_validation_error(error.errors()[0])) from None
