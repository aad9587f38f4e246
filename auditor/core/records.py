"""The base of every record that is read from a file or written to one."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Record(BaseModel):
    """An immutable, validated record that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,  # the input may be a hash key
        defer_build=True,
    )


def _beside_document(path: Path, info: ValidationInfo) -> Path:
    if ":/" in path.as_posix()[2:]:  # past a Windows drive letter
        raise ValueError("URLs are not read; give the path of a local file")
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"no such file: {path}")
    return path


LocalPath = Annotated[Path, AfterValidator(_beside_document)]
"""A path or glob, relative to the YAML file that names it."""

LocalFile = Annotated[LocalPath, AfterValidator(_existing)]
