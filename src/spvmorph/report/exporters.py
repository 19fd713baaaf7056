"""Files that plug-ins add to each bucket's folder."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path

from spvmorph import plugins
from spvmorph.plugins import PluginError
from spvmorph.triage.finding import ALL_FILES, README, RECORD, SCRIPT, Files, Finding

OUR_FILES = frozenset({README, RECORD, SCRIPT, *ALL_FILES})


class Exporter(ABC):
    @abstractmethod
    def export(self, finding: Finding, files: Files) -> Files:
        """More files by name, given the bucket's own. It is called again whenever the finding changes."""


@cache
def exporters() -> dict[str, Exporter]:
    return {name: plugins.load(entry)() for name, entry in plugins.installed("exporters").items()}


def exported(finding: Finding, files: Files) -> Files:
    added: Files = {}
    for name, exporter in exporters().items():
        try:
            written = exporter.export(finding, dict(files))
        except Exception as error:
            raise PluginError(f"the exporter {name} failed: {type(error).__name__}: {error}") from None
        for file, data in written.items():
            if file in OUR_FILES or file in added or Path(file).name != file:
                raise PluginError(f"the exporter {name} cannot write {file}: that name is taken, or is a path")
            added[file] = data
    return added
