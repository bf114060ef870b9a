"""Structs as tables, which msgspec's own conversions cannot give when fields hold arrays."""

from typing import Any

from msgspec import Struct, structs


def tagged_fields(value: Struct) -> dict[str, Any]:
    """The fields by name, after the tag if there is one. Their values are left as they are."""
    config = value.__struct_config__
    tag = {config.tag_field: config.tag} if config.tag_field else {}
    return tag | dict(zip(value.__struct_encode_fields__, structs.astuple(value), strict=True))
