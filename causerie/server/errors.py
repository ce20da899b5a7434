"""Refusals, in the shape of OpenAI's errors, and request bodies that are checked before use."""

from typing import Any, TypeVar

from fastapi import Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError

LARGEST_BODY = 2**20
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}


class Refusal(Exception):
    def __init__(self, status: int, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = _TYPES.get(status, "invalid_request_error")
        self.body: dict[str, Any] = {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def response(self) -> JSONResponse:
        headers = {401: {"WWW-Authenticate": 'Basic realm="causerie"'}, 429: {"Retry-After": "1"}}
        return JSONResponse(self.body, self.status, headers.get(self.status))


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


Wanted = TypeVar("Wanted", bound=Body)


async def read_body(request: Request, kind: type[Wanted]) -> Wanted:
    # Another site's form can send any other type without the browser asking us first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "Send JSON, with the header Content-Type: application/json.")
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > LARGEST_BODY:
            raise Refusal(413, f"The request is over {LARGEST_BODY} bytes. Send less of the conversation.")
    try:
        return kind.model_validate_json(received)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100]
        problem = "this server does not support it" if first["type"] == "extra_forbidden" else first["msg"]
        raise Refusal(400, f"{place or 'The body'}: {problem}.", param=place or None) from None
