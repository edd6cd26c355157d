"""What `tf.test` says of accelerators: there are none."""


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: object = None) -> bool:
    """False."""
    return False


def is_built_with_cuda() -> bool:
    """False."""
    return False


def gpu_device_name() -> str:
    """The empty string."""
    return ""


__all__ = ["gpu_device_name", "is_built_with_cuda", "is_gpu_available"]
