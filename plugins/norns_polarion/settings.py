"""What `norns connector add polarion` takes."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from norns_mcp.api import remote


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)

    server: str = Field(description="Polarion's address, such as https://alm.example.com/polarion")
    project: str = Field(
        pattern=r"^\w[\w.-]{0,199}$", description="The id of the one project that tools may reach"
    )
    username: str | None = Field(None, description="The login name. With a token, it only signs test records")
    password: SecretStr | None = Field(None, description="The user's password, instead of a token")
    token: remote.Token | None = Field(None, description="A personal access token")
    ca_file: remote.CaFile = None
    timeout: float = Field(30, gt=0, le=600, description="Seconds to wait for each answer")

    @field_validator("server")
    @classmethod
    def _address(cls, url: str) -> str:
        """Takes a bare host, or an address copied from the browser."""
        url = remote.check_url(url.partition("#")[0])
        return url if urlsplit(url).path else f"{url}/polarion"

    @field_validator("password")
    @classmethod
    def _password(cls, password: SecretStr) -> SecretStr:
        typed = password.get_secret_value().strip("\r\n")
        if not (typed and typed.isprintable()):
            raise ValueError("must be one line of text")
        return SecretStr(typed)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.password if self.token else not (self.username and self.password):
            raise ValueError("give either token, or username and password")
        return self
