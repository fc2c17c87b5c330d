"""What all definitions share: frozen, strict about keys, and forgiving about how values are typed."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from calibrant.core.case import well_formed


class Definition(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True, hide_input_in_errors=True
    )

    def written(self) -> dict[str, Any]:
        """The keys that the author set, as JSON."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def _refuse(self, *keys: str, because: str) -> None:
        if given := [key for key in keys if key in self.model_fields_set]:
            raise InapplicableKeyError(given[0], because)


class Shorthand(Definition):
    """A definition that may be written as a plain string, which is then its first key."""

    @model_validator(mode="before")
    @classmethod
    def _from_string(cls, data: object) -> object:
        return {next(iter(cls.model_fields)): data} if isinstance(data, str) else data

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, handler(schema)]}


class InapplicableKeyError(ValueError):
    def __init__(self, key: str, because: str) -> None:
        super().__init__(f"'{key}' {because}. Remove it.")
        self.key = key


def _as_typed(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return well_formed(str(value)) if isinstance(value, int | float | str) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def fold_tag(key: str) -> BeforeValidator:
    """Accept `G-Eval` or `Non Empty` for the tag that selects a definition's class."""

    def fold(data: object) -> object:
        if isinstance(data, dict) and isinstance(tag := data.get(key), str):
            return {**data, key: tag.strip().lower().replace("-", "_").replace(" ", "_")}
        return data

    return BeforeValidator(fold)


AnyCase = BeforeValidator(_folded)
OneOrMore = BeforeValidator(_as_list)
Text = Annotated[str, StringConstraints(pattern=r"\S"), BeforeValidator(_as_typed)]
Texts = Annotated[tuple[Text, ...], OneOrMore]
Share = Annotated[float, Field(ge=0, le=1)]
