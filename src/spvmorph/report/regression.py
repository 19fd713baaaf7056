"""A reduced bug of spirv-opt's as a test for SPIRV-Tools' own suite."""

from __future__ import annotations

import re

from spvmorph.oracle.symptoms import WRONG
from spvmorph.report.rendering import render
from spvmorph.report.titles import title_of
from spvmorph.triage import finding as names
from spvmorph.triage.finding import Files
from spvmorph.triage.store import Entry

_LAST_DELIMITER = ')spirv"'


def tools_test(entry: Entry, files: Files) -> Files:
    finding, evidence = entry.finding, entry.finding.evidence
    listing, output = (files.get(name, b"").decode(errors="replace") for name in (names.ASSEMBLY, names.TRANSLATED))
    environment = re.search(r"--target-env[= ]vulkan1\.(\d)(spv1\.4)?", " ".join(evidence.commands))
    is_fit = evidence.component == "spirv-opt" and finding.progress.reduced and listing and environment
    if not (is_fit and environment) or _LAST_DELIMITER in listing + output:
        return {}
    version = re.search(r"^; Version: 1\.(\d)$", listing, re.MULTILINE)
    text = render(
        "regression_test.cpp", title=title_of(finding), bug=entry.bug.id, listing=_bare(listing),
        passes=evidence.passes if evidence.reduced_passes is None else evidence.reduced_passes,
        environment=f"VULKAN_1_{environment[1]}{'_SPIRV_1_4' if environment[2] else ''}",
        version=version[1] if version else 0, first_wrong=evidence.first_wrong,
        wrong_output=_bare(output) if finding.cause.outcome == WRONG else "",
    )  # fmt: skip
    return {names.REGRESSION_TEST: text.encode()}


def _bare(listing: str) -> str:
    """As the disassembler gives it with no header, comments or indent."""
    lines = (line.strip() for line in listing.splitlines())
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(";"))
