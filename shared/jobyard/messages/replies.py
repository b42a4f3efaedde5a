"""The envelope around the answer to any request over NATS."""

from typing import Generic, TypeVar

from msgspec import Struct

from jobyard.errors import REFUSALS, ErrorCode, Refused

T = TypeVar("T")


class Refusal(Struct):
    code: ErrorCode
    message: str


class Reply(Struct, Generic[T], omit_defaults=True):
    """Holds `value` if the request was carried out, and `error` if it was refused."""

    value: T | None = None
    error: Refusal | None = None

    @classmethod
    def of(cls, answer: "T | Refused") -> "Reply[T]":
        if isinstance(answer, Refused):
            return cls(error=Refusal(answer.code, str(answer)))
        return cls(value=answer)

    def unwrap(self) -> T:
        if self.error:
            raise REFUSALS[self.error.code](self.error.message)
        assert self.value is not None
        return self.value
