"""The software and device that results come from."""

import platform
from importlib import metadata
from pathlib import Path

import jax

PACKAGES = ("clearjax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn")


def environment() -> dict[str, str]:
    device = jax.local_devices()[0]
    return {
        "python": platform.python_version(),
        **{package: _version(package) for package in PACKAGES},
        "system": f"{platform.system()} {platform.machine()}",
        "backend": device.platform,
        "device": _processor() if device.platform == "cpu" else device.device_kind,
    }


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "cpu")
