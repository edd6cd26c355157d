"""An op's name and attributes as one string."""

from __future__ import annotations

from collections.abc import Mapping

from google.protobuf import text_format

from tigon.formats.messages import NameAttrList


def serialize_transformation(
    op_name: str, attributes: Mapping[str, bool | int | str] | None
) -> str:
    """The text form of a `NameAttrList` with this name and these attributes. None means none."""
    message = NameAttrList(name=op_name)
    for name, value in (attributes or {}).items():
        if isinstance(value, bool):
            message.attr[name].b = value
        elif isinstance(value, int):
            if not -(2**63) <= value < 2**63:
                raise ValueError(f"the attribute {name!r} does not fit in 64 bits")
            message.attr[name].i = value
        elif isinstance(value, str):
            message.attr[name].s = value.encode()
        else:
            raise ValueError(
                f"the attribute {name!r} must be a bool, an int or a str, "
                f"got {type(value).__name__}"
            )
    return text_format.MessageToString(message)
