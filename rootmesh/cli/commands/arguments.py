"""Arguments that several commands share."""

import tomllib
from argparse import Namespace
from pathlib import Path
from typing import Any

from rootmesh import examples
from rootmesh.errors import InputError
from rootmesh.scenarios import loading
from rootmesh.schema.scenario import Scenario


def scenario_of(arguments: Namespace) -> Scenario:
    changes = {key: value_of(text) for key, text in map(split_setting, arguments.set)}
    return loading.load(examples.locate(arguments.scenario), changes)


def label_of(arguments: Namespace) -> str:
    """What a new run folder is named after."""
    return Path(arguments.scenario).stem


def split_setting(setting: str) -> tuple[str, str]:
    key, equals, text = setting.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{setting!r} must look like KEY=VALUE.")
    return key.strip(), text.strip()


def value_of(text: str) -> Any:
    """A TOML value. Text needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
