"""What pyproject.toml cannot say: packages that are found rather than listed, and how the C code is built."""

import sysconfig
from pathlib import Path

from setuptools import Extension, find_packages, setup

DATA_FOLDERS = {f"exporter.{folder}": folder for folder in ("protos", "queries", "schemas")}
# One wheel serves every Python from 3.11, except free-threaded ones, which lack the stable ABI.
IS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


def extension(source: Path) -> Extension:
    return Extension(
        ".".join([*source.parent.parts, f"_{source.stem}"]),
        [source.as_posix()],
        depends=[header.as_posix() for header in source.parent.glob("*.h")],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if IS_STABLE_ABI else [],
        py_limited_api=IS_STABLE_ABI,
        extra_compile_args=["-O3"],
        optional=True,  # without a compiler the install succeeds, and the twins in Python serve
    )


setup(
    packages=[*find_packages(include=["exporter", "exporter.*"]), *DATA_FOLDERS],
    package_dir={"exporter": "exporter", **DATA_FOLDERS},
    include_package_data=False,
    package_data={"": ["py.typed", "*.pyi", "*.css", "*.js"], **{package: ["**/*"] for package in DATA_FOLDERS}},
    ext_modules=[extension(source) for source in sorted(Path("exporter").rglob("*.c"))],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if IS_STABLE_ABI else {},
)
