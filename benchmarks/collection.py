"""How many of a folder's shaders are taken and run, and what comes of its Amber tests."""

import argparse
import io
import re
import sys
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from spvmorph.cli.main import main as spvmorph
from spvmorph.errors import SpvmorphError
from spvmorph.formats.entries import entries_of, vulkan_complaint
from spvmorph.formats.folders import shaders_in
from spvmorph.formats.format import Reading
from spvmorph.formats.loading import AMBER, format_of, read_cases
from spvmorph.generate.job_facts import settled_job
from spvmorph.interpret.compare import compare
from spvmorph.interpret.results import NoResultError
from spvmorph.targets.catalogue import open_target
from spvmorph.transforms.reference import with_facts_beside

_OF_STATUS = {0: "meets every EXPECT", 1: "fails", 3: "undefined", 125: "not fully checked"}


def shader_outcome(path, targets):
    """A file runs if each of its entry points does."""
    try:
        entries = [entry for case in read_cases(path) for entry in entries_of(path, case, Reading())]
    except SpvmorphError as error:
        return "refused", str(error).removeprefix(f"{path}: ")
    if complaint := next(filter(None, (vulkan_complaint(entry.shader) for entry in entries)), ""):
        return "taken for tools only", complaint
    for entry in entries:
        try:
            job, result = settled_job(
                with_facts_beside(entry.shader), entry.job_file, entry.entry_point, entry.job_text, cuts_frame=True
            )
        except SpvmorphError as error:
            return "refused, though valid", str(error).removeprefix(f"{path}: ")
        if isinstance(result, NoResultError):
            return f"taken, {type(result).__name__}", str(result).partition(", at ")[0]
        for target in targets:
            outputs = target.run(entry.shader.binary, job).outputs
            if outputs is not None and (wrong := compare(result, outputs, 1)):
                return f"runs, and {target.name} differs", str(wrong[0])
    return "runs", f"in a frame of {job.frame}" if job.stage == "fragment" and entry.job_text else ""


def amber_outcome(path, target):
    with redirect_stdout(io.StringIO()) as summary, redirect_stderr(io.StringIO()) as log:
        status = spvmorph(["run", str(path), "--target", target])
    cause = re.sub(r"^spvmorph: \S+ (line \d+: )?", "", log.getvalue().partition("\n")[0])
    if status == 1 and not summary.getvalue() and f" on {target}: " not in cause:
        return "VkScript" if "VkScript" in cause else "refused", cause
    runs = re.findall(r"^\s*RUN +(?:TIMED_EXECUTION +)?\S+ +(\S+)", path.read_text("latin-1"), re.MULTILINE)
    kind = "dispatch or rectangle" if all(word.isdigit() or word == "DRAW_RECT" for word in runs) else "other work"
    return f"{kind}: {'a RUN has no result' if 'RUN has no result' in log.getvalue() else _OF_STATUS[status]}", cause


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="folders or files")
    parser.add_argument("--target", action="append", default=[], help="a driver to hold against the interpreter")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth file")
    options = parser.parse_args()
    targets, counts = [open_target(spec) for spec in options.target], Counter()
    paths = [path for place in options.paths for path in (shaders_in(place) if place.is_dir() else [place])]
    for path in paths[:: options.every]:
        start = time.monotonic()
        try:
            is_amber = format_of(path) == AMBER
            outcome, cause = (
                amber_outcome(path, (options.target or ["reference"])[0]) if is_amber else shader_outcome(path, targets)
            )
        except Exception as error:
            outcome, cause = "traceback", repr(error)
        counts[outcome] += 1
        print(path, f"{time.monotonic() - start:.2f}", outcome, " ".join(cause.split())[:300], sep="\t", flush=True)
    for target in targets:
        target.close()
    for outcome, count in counts.most_common():
        print(f"{count:6} {outcome}", file=sys.stderr)
    return counts["traceback"] > 0


if __name__ == "__main__":
    sys.exit(main())
