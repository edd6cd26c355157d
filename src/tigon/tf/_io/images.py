"""Images as JPEG, PNG, GIF, BMP and WebP.

JPEG goes through simplejpeg, and the others through Pillow. Pillow cannot be asked for the fast
transform that TensorFlow uses, so its pixels of a JPEG would be a few levels off.
"""

from __future__ import annotations

import io
import re
import struct
from typing import Any

import numpy as np

from tigon.core.dtypes import Array, int32, uint8, uint16
from tigon.core.tensor import Tensor, wrap
from tigon.tf._ops.conversion import convert_to_tensor, named_dtype, sizes
from tigon.tf._ops.host import from_extra, host_op, trial_size
from tigon.tf._ops.string_tensors import naming, one_string, string_tensor
from tigon.tf.errors import InvalidArgumentError

MAX_PIXELS = 2**27
"""Of all the frames of one image. A small file can claim a size that would use up the memory."""

_SIGNATURE = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<GIF>GIF8)|(?P<BMP>BM)"
    rb"|(?P<WEBP>RIFF....WEBP)",
    re.DOTALL,
)
# libjpeg warns of these, and every pixel is right all the same.
_HARMLESS = ("extraneous bytes", "unknown JFIF", "Invalid SOS parameters")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, IndexError, KeyError, struct.error)
_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # Offsets in the file.
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # By colour type.
_PNG_PALETTE = 3
_GREY_WEIGHTS, _GREY_BITS = np.array([9797, 19234, 3737]), 15  # libpng's, in fixed point.


def _check_size(*dims: int) -> None:
    if np.prod(dims, dtype=float) > MAX_PIXELS:
        raise ValueError(f"{' x '.join(map(str, dims))} pixels are over the limit of {MAX_PIXELS}")


def _jpeg(
    data: bytes, channels: int, ratio: int = 1, may_be_cut: bool = False, **speed: bool
) -> Array:
    simplejpeg = from_extra("simplejpeg")
    height, width, stored, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    _check_size(height, width)
    if channels not in (0, 1, 3):
        raise ValueError(f"a JPEG gives 1 or 3 channels, and not {channels}")
    is_grey, is_ink = (
        channels == 1 or (not channels and stored == "Gray"),
        stored in ("CMYK", "YCCK"),
    )
    options: dict[str, Any] = {"fastdct": True, **speed}
    options["colorspace"] = "CMYK" if is_ink else "GRAY" if is_grey else "RGB"
    if ratio > 1:
        options |= {
            "min_height": -(-height // ratio),
            "min_width": -(-width // ratio),
            "min_factor": 1,
        }
    try:
        pixels = simplejpeg.decode_jpeg(data, **options)
    except ValueError as error:
        if not (may_be_cut or any(warning in str(error) for warning in _HARMLESS)):
            raise
        pixels = simplejpeg.decode_jpeg(data, strict=False, **options)
    if not is_ink:
        return np.asarray(pixels)
    if is_grey:
        raise ValueError("a JPEG in CMYK gives only 3 channels")
    light = (pixels if b"Adobe" in data else 255 - pixels).astype(
        uint16
    )  # Adobe stores it inverted.
    return np.asarray(light[..., :3] * light[..., 3:] // 255, uint8)


def _opened(data: bytes, kind: str) -> Any:
    pillow = from_extra("PIL.Image")
    try:
        image = pillow.open(io.BytesIO(data), formats=[kind])
    except pillow.DecompressionBombError:
        raise ValueError(f"it is over the limit of {MAX_PIXELS} pixels") from None
    except pillow.UnidentifiedImageError:
        raise ValueError("its header is damaged") from None
    _check_size(image.height, image.width)
    return image


def _grey(rgb: Array, gamma: float) -> Array:
    """As libpng does it: in linear light, if the file states a gamma that is far from 1."""
    if abs(gamma - 1) <= 0.05:
        return np.asarray(rgb @ _GREY_WEIGHTS >> _GREY_BITS, uint8)[..., None]
    levels = np.arange(256) / 255
    to_linear, back = (np.rint(255 * levels**power).astype(int) for power in (1 / gamma, gamma))
    mixed = back[(to_linear[rgb] @ _GREY_WEIGHTS + 2 ** (_GREY_BITS - 1)) >> _GREY_BITS]
    return np.where(np.ptp(rgb, -1) == 0, rgb[..., 0], mixed).astype(uint8)[..., None]


def _png(data: bytes, channels: int, is_wide: bool) -> Array:
    _opened(data, "PNG").verify()  # Loading would pass over the checksums.
    image, colour_type = _opened(data, "PNG"), data[_PNG_COLOUR_TYPE]
    stored = _PNG_CHANNELS[colour_type]
    if colour_type == _PNG_PALETTE:
        stored += "transparency" in image.info
    else:
        image.info.pop("transparency", None)
    channels = channels or stored
    if data[_PNG_DEPTH] == 16 and stored == 1:
        grey = np.asarray(image).astype(uint16)[..., None]
        colour, alpha = (grey if is_wide else (grey >> 8).astype(uint8)), None
    elif data[_PNG_DEPTH] == 16 and is_wide:
        raise NotImplementedError("Tigon reads a PNG in 16 bits only if it is plain grey")
    else:
        pixels = np.asarray(image.convert(["L", "LA", "RGB", "RGBA"][stored - 1]))
        pixels = pixels.reshape(image.height, image.width, stored)
        if channels == stored and not is_wide:
            return pixels
        colour, alpha = (pixels, None) if stored % 2 else (pixels[..., :-1], pixels[..., -1:])
    if channels < 3 <= stored:
        colour = _grey(colour, 0.45455 if "srgb" in image.info else image.info.get("gamma", 1))
    parts = [np.repeat(colour, 3, -1) if stored < 3 <= channels else colour]
    if channels % 2 == 0:
        bits = min(data[_PNG_DEPTH], 8 * colour.itemsize)  # TensorFlow does not scale this up.
        opaque = np.full_like(colour[..., :1], 2**bits - 1)
        parts.append(opaque if alpha is None else alpha)
    joined = np.concatenate(parts, -1)
    return joined * np.uint16(0x101) if is_wide and joined.dtype == uint8 else joined


def _frames(data: bytes, kind: str, channels: int, is_first_enough: bool) -> Array:
    """Of a GIF or a WebP, along a first axis."""
    image = _opened(data, kind)
    stored = 4 if kind == "WEBP" and image.mode == "RGBA" else 3
    if channels not in (0, stored):
        raise ValueError(f"it has {stored} channels, and not {channels}")
    _check_size(count := 1 if is_first_enough else image.n_frames, image.height, image.width)
    frames = []
    for number in range(count):
        image.seek(number)
        frames.append(np.asarray(image.convert("RGBA")))
    pixels = np.stack(frames)
    return pixels[..., :3] * (pixels[..., 3:] > 0) if kind == "GIF" else pixels[..., :stored]


def _bmp(data: bytes, channels: int) -> Array:
    image = _opened(data, "BMP")
    stored = {"L": 1, "1": 1, "RGBA": 4}.get(image.mode, 3)
    if (channels := channels or stored) < 3 <= stored:
        raise ValueError(f"it has {stored} channels, and not {channels}")
    pixels = np.asarray(image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels]))
    return pixels.reshape(image.height, image.width, channels)


def _decode(
    contents: Any, channels: Any, dtype: Any = uint8, frames: str = "one", **jpeg_options: Any
) -> Tensor:
    """An image of whichever format its first bytes say, as TensorFlow's decoders all allow.

    `frames` is "one" to refuse an animated GIF, "first", "all" for an axis of frames, or "own" for
    such an axis in the formats that have one.
    """
    data, channels, dtype = one_string(contents, "contents"), sizes(channels) or 0, np.dtype(dtype)
    if channels not in (0, 1, 3, 4) or dtype not in (uint8, uint16, np.float32):
        raise InvalidArgumentError(f"cannot decode {channels} channels of {dtype}")
    if size := trial_size.get():
        depth = channels or (1 if size % 3 else 3)  # It must differ between the trials.
        return wrap(np.zeros([size] * (2 + (frames == "all")) + [depth], dtype))
    with naming(contents):
        if (signature := _SIGNATURE.match(data)) is None:
            found = f"it starts with {data[:16]!r}" if data else "it is empty"
            raise InvalidArgumentError(f"this is no JPEG, PNG, GIF, BMP or WebP image: {found}")
        try:
            kind = str(signature.lastgroup)
            pixels = _pixels(data, kind, channels, dtype != uint8, frames, jpeg_options)
        except _DAMAGE as error:
            raise InvalidArgumentError(f"cannot decode this {kind} image: {error}") from None
    if pixels.dtype == dtype:
        return wrap(np.ascontiguousarray(pixels))
    if dtype == uint16:
        return wrap(pixels.astype(uint16) << 8)
    return wrap(pixels * np.float32(1 / np.iinfo(pixels.dtype).max))


def _pixels(
    data: bytes, kind: str, channels: int, is_wide: bool, frames: str, jpeg_options: Any
) -> Array:
    if kind in ("GIF", "WEBP"):
        pixels = _frames(data, kind, channels, frames == "first")
        if frames == "one" and kind == "GIF" and len(pixels) > 1:
            raise ValueError("it is an animation; use `decode_gif` or `decode_image`")
        return pixels[0] if frames == "first" or (frames, kind) == ("one", "GIF") else pixels
    if kind == "JPEG":
        pixels = _jpeg(data, channels, **jpeg_options)
    else:
        pixels = _png(data, channels, is_wide) if kind == "PNG" else _bmp(data, channels)
    return pixels[None] if frames == "all" else pixels


@host_op
def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    *,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The pixels, as uint8. With 0 `channels`, as many as the image has."""
    if ratio not in (1, 2, 4, 8) or dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise InvalidArgumentError("decode_jpeg: `ratio` or `dct_method` is not a known one")
    speed: Any = {"fastdct": dct_method != "INTEGER_ACCURATE", "fastupsample": not fancy_upscaling}
    return _decode(contents, channels, ratio=ratio, may_be_cut=try_recover_truncated, **speed)


@host_op
def decode_png(
    contents: Any, channels: int = 0, dtype: Any = uint8, name: str | None = None
) -> Tensor:
    """The pixels, as uint8 or uint16."""
    return _decode(contents, channels, named_dtype(dtype))


@host_op
def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    """The pixels, as uint8."""
    return _decode(contents, channels)


@host_op
def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    """The pixels of each frame, as uint8."""
    return _decode(contents, 3, frames="all")


@host_op
def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """The pixels, as uint8, uint16, or floats up to 1. A GIF or a WebP has an axis of frames."""
    return _decode(contents, channels, named_dtype(dtype), "own" if expand_animations else "first")


@host_op
def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Whether it starts as a JPEG does."""
    signature = _SIGNATURE.match(one_string(contents, "contents"))
    return wrap(signature is not None and signature.lastgroup == "JPEG")


@host_op
def extract_jpeg_shape(contents: Any, output_type: Any = int32, name: str | None = None) -> Tensor:
    """The height, the width and the number of channels, from the header alone."""
    if trial_size.get():
        return wrap(np.ones(3, output_type))
    data, read = one_string(contents, "contents"), from_extra("simplejpeg").decode_jpeg_header
    with naming(contents):
        try:
            height, width, stored, _ = read(data, strict=False)
        except _DAMAGE as error:
            raise InvalidArgumentError(f"cannot read the header of this JPEG: {error}") from None
    depth = {"Gray": 1, "CMYK": 4, "YCCK": 4}.get(stored, 3)
    return wrap(np.array([height, width, depth], output_type))


def _saved(pixels: Array, kind: str, depths: tuple[int, ...], **options: Any) -> bytes:
    is_grey = pixels.shape[-1:] == (1,)
    fits = pixels.dtype == uint8 or (pixels.dtype == uint16 and is_grey and kind == "PNG")
    if pixels.ndim != 3 or pixels.shape[-1] not in depths or not pixels.size or not fits:
        raise InvalidArgumentError(f"cannot encode {pixels.dtype}{list(pixels.shape)} as {kind}")
    image = from_extra("PIL.Image").fromarray(pixels[..., 0] if is_grey else pixels)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@host_op
def encode_jpeg(
    image: Any,
    format: str = "",
    quality: Any = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    *,
    name: str | None = None,
) -> Tensor:
    """An image of uint8, in 1 or 3 channels, as a JPEG."""
    depths = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}.get(format, ())
    if not 0 <= (quality := sizes(quality)) <= 100:
        raise InvalidArgumentError(f"encode_jpeg: `quality` must be from 0 to 100, got {quality}")
    options = {"quality": quality, "progressive": progressive, "optimize": optimize_size}
    options["subsampling"] = "4:2:0" if chroma_downsampling else "4:4:4"
    return string_tensor(
        _saved(convert_to_tensor(image, uint8)._numpy(), "JPEG", depths, **options)
    )


@host_op
def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """An image of uint8, or a grey one of uint16, as a PNG; or each image of a batch."""
    pixels = convert_to_tensor(image)._numpy()
    files = [
        _saved(pixels[place], "PNG", (1, 2, 3, 4), compress_level=compression)
        for place in np.ndindex(pixels.shape[:-3])
    ]
    return string_tensor(np.array(files, object).reshape(pixels.shape[:-3]))
