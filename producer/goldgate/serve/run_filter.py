"""The filters of the list of runs."""

from pydantic import Field, field_validator

from goldgate_worker.util import Record


class RunFilter(Record):
    """Conditions that a listed run must all meet. Each field is a query parameter."""

    state: str | None = None
    tenant: str | None = None
    repository: str | None = Field(None, description="A part of its name, ignoring ASCII case")
    branch: str | None = Field(None, description="A part of its name, ignoring ASCII case")
    commit: str | None = Field(None, description="A prefix of its id")
    pull: int | None = Field(None, ge=1, lt=2**53)

    @field_validator("pull", mode="before")
    @classmethod
    def _strip_number_sign(cls, value: object) -> object:
        return value.lstrip("#!") if isinstance(value, str) else value
