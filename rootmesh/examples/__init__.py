"""The built-in scenarios. Each file's first line says what it shows."""

import difflib
import re
import shutil
from pathlib import Path

from rootmesh.errors import InputError

_FOLDER = Path(__file__).parent
_QUOTED_FILE = re.compile(r'"([\w-]+\.(?:py|csv))[":]')


def described() -> dict[str, str]:
    return {
        path.stem: path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        for path in sorted(_FOLDER.glob("*.toml"))
    }


def locate(scenario: str | Path) -> Path:
    """The user's file of that name, or else the built-in scenario."""
    path = Path(scenario)
    if path.is_file():
        return path
    if str(scenario) in described():
        return _FOLDER / f"{scenario}.toml"
    if path.exists() and not path.is_dir():  # A pipe.
        return path
    beside = {file.stem: file for file in path.parent.glob("*.toml")}
    nearest = difflib.get_close_matches(path.stem, beside, 1)
    hint = f"Did you mean {beside[nearest[0]]}?" if nearest else _hint(path.stem)
    raise InputError(f"There is no scenario file or example {str(scenario)!r}. {hint}")


def write_out(name: str, folder: Path) -> list[Path]:
    """Copy a scenario and the files that it names. Nothing is overwritten."""
    if name not in described():
        raise InputError(f"There is no example {name!r}. {_hint(name)}")
    scenario = _FOLDER / f"{name}.toml"
    named = _QUOTED_FILE.findall(scenario.read_text(encoding="utf-8"))
    copies = {_FOLDER / file: folder / file for file in (scenario.name, *named)}
    for source, copy in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise InputError(f"{copy} already exists. Move it, or use another folder.")
    for source, copy in copies.items():
        shutil.copyfile(source, copy)
    return list(copies.values())


def _hint(name: str) -> str:
    nearest = difflib.get_close_matches(name, described(), 1)
    return f"Did you mean the example {nearest[0]!r}?" if nearest else "See `rootmesh example`."
