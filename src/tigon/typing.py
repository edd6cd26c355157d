"""Type aliases for what array functions accept, to use in your own annotations."""

from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike, SizeLike

__all__ = ["ArrayLike", "DTypeLike", "ShapeLike", "SizeLike"]
