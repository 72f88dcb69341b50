"""The smaller packages take their metadata from the full one, so that it is stated once."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class FromFullPackage(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        full = tomllib.loads(Path(self.root, "../../pyproject.toml").read_text())["project"]
        metadata.update({key: full[key] for key in metadata["dynamic"]})
        names = {Requirement(line).name: line for line in full["dependencies"]}
        kept = set(self.config.get("only", names)) - set(self.config.get("without", ()))
        metadata["dependencies"] = [names[name] for name in sorted(kept)]
        metadata.get("optional-dependencies", {}).pop("dev", None)
