"""The `ci` section."""

from typing import Self

from pydantic import Field, model_validator

from goldgate_worker.config.values import StringList
from goldgate_worker.util import Record


class CiSettings(Record):
    """The settings of `goldgate ci`, which reads them from a pull request's target branch."""

    approvers: StringList | None = Field(
        None, description="The users who may accept a regression; by default, those with write access"
    )

    @model_validator(mode="after")
    def _validate_approvers(self) -> Self:
        # Deleting the last item of the list must not let every user with write access accept.
        if self.approvers is None and "approvers" in self.model_fields_set:
            raise ValueError("approvers has no value; list the users, or omit the key")
        return self
