"""Hatch runs this to stamp a wheel with its commit, which `perfbot init` pins in the workflows."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StampHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        from bot.system.origin import STAMP, source_of_clone

        if version != "editable" and (source := source_of_clone(Path(self.root))):
            self._folder = tempfile.TemporaryDirectory()  # lasts as long as the hook does
            (stamp := Path(self._folder.name, STAMP.name)).write_text(source, encoding="utf-8")
            build_data["force_include"][str(stamp)] = f"bot/system/{STAMP.name}"
