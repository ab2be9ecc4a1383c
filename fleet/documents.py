"""The base of every JSON document that scripts read. Their keys may be added to, and never renamed.

A document lists its keys itself and reads their values from the attributes of an internal object. When such
an attribute is renamed, keep the key and give it `read_from`.
"""

from typing import Any, get_type_hints

import pydantic_core
from pydantic import AliasPath, BaseModel, ConfigDict, Field, create_model


class Document(BaseModel):
    model_config = ConfigDict(
        from_attributes=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class _ListedDocument(Document):
    # It has no source to read docstrings from, and searching for one takes longer than all the rest.
    model_config = ConfigDict(use_attribute_docstrings=False)


def read_from(*path: str) -> Any:
    """Declare a key that is read from this chain of attributes, and is null where the chain ends early."""
    return Field(default=None, validation_alias=AliasPath(*path))


def document_of(name: str, record: type, keys: str, **further: Any) -> Any:
    """Return a document type with these keys, which are fields of the record, and with `further` ones."""
    types = get_type_hints(record)
    fields: dict[str, Any] = {key: types[key] for key in keys.split()} | further
    return create_model(name, __base__=_ListedDocument, **fields)


def to_json(content: object, indent: int | None = 1) -> str:
    """Write only ASCII, so that no name can steer a terminal, and null for NaN, which JSON does not have."""
    return pydantic_core.to_json(
        content, indent=indent, ensure_ascii=True, inf_nan_mode="null", fallback=lambda scalar: scalar.item()
    ).decode()
