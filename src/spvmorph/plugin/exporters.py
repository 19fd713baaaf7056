"""For a plug-in's exporters."""

from spvmorph.report.exporters import Exporter
from spvmorph.triage.finding import Files, Finding

__all__ = ["Exporter", "Files", "Finding"]
