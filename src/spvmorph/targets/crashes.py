"""The message and stack frames of a crash, from what the dying process printed."""

from __future__ import annotations

import os
import re
import signal
from dataclasses import replace

from spvmorph.processes.supervisor import StoppedError
from spvmorph.targets.records import StageResult

_FRAMES_KEPT = 8
# Hang-up, interrupt, kill and terminate: a person or the system sent these, and the compiler is not to blame.
_SENT_BY_OTHERS = (1, 2, 9, 15)
# A sanitiser's report: UBSan's line, or the summary that ends any other.
_REPORT = re.compile(r"\S+:\d+:\d+: runtime error: .*|^SUMMARY: (?!UndefinedBehavior)\w+Sanitizer: .*", re.MULTILINE)
# Lines that say why a program gave up, the most telling first.
_CAUSES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"\S+:\d+: .*Assertion .*",
        r"^.*\b(?:[Aa]ssertion|ASSERT|LLVM ERROR|UNREACHABLE|[Uu]nreachable executed)\b.*",
        r"panicked at .*\n?.*",
        r"^SUMMARY: \w+Sanitizer: .*",
        r"^terminate called .*(?:\n\s+what\(\):.*)?|^libc\+\+abi: terminating .*",
        r"^(?:free|malloc|realloc|munmap_chunk)\(\): .*|^(?:double free|corrupted) .*",
    )
]
# As Python's fault handler, a sanitiser and gdb print them. Each gives a file, a function and an offset, in part.
_FRAME_FORMS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r'^  Binary file "(?P<file>[^"]*)", at (?P<function>[^\s+]*)(?P<offset>\+0x[0-9a-f]+)',
        r"^ +#\d+ 0x[0-9a-f]+ +(?:in (?P<function>[^(\n]+?)(?:\(| /| \(|$))?.*?"
        r"(?:\((?P<file>/[^+\n]*)(?P<offset>\+0x[0-9a-f]+)\).*)?$",
        r"^frame (?P<file>.*)(?P<offset>\+0x[0-9a-f]+) (?P<function>.*)",
    )
]
_RUNTIME = re.compile(
    r"python|lib(c|stdc\+\+|c\+\+|gcc_s|pthread|ffi|asan)[.-]|_cffi_backend|ld-linux|__(asan|interceptor)"
    r"|Python$|libsystem_|libc\+\+abi|dyld$"  # macOS
)


def crash(status: int, log: str) -> StageResult:
    """`status` is a process's exit status, or minus the signal that ended it."""
    if -status in _SENT_BY_OTHERS:
        return StageResult("unsupported", f"something else ended it with {ending(status)}", log=log)
    return StageResult("crash", cause_in(log) or ending(status), frames=frames_in(log), log=log, ending=ending(status))


def result_of_stop(stopped: StoppedError) -> StageResult:
    if stopped.status is None:
        return StageResult("hang", stopped.limit, log=stopped.log)
    return crash(stopped.status, stopped.log)


def with_reports(result: StageResult) -> StageResult:
    """A sanitiser's report makes a crash of a run, however it ended."""
    reports = tuple(dict.fromkeys(map(one_line, _REPORT.findall(result.log))))
    if not reports:
        return result
    # Of several, the last is the one that may have ended the run.
    return replace(
        result, status="crash", message=reports[-1], outputs=None, frames=frames_in(result.log), reports=reports,
        otherwise=result,
    )  # fmt: skip


def has_only_leaked(log: str) -> bool:
    """LeakSanitizer changes the exit status of a program that has done all its work."""
    return bool(re.search(r"^SUMMARY: \w+Sanitizer: \d+ byte\(s\) leaked", log, re.MULTILINE)) and not re.search(
        r"(?im)^error", log
    )


def ending(status: int) -> str:
    names = {each.value: each.name for each in signal.Signals}
    return names.get(-status, f"signal {-status}") if status < 0 else f"exit status {status}"


def cause_in(log: str) -> str:
    found = next((match for pattern in _CAUSES if (match := pattern.search(log))), None)
    return one_line(found[0]) if found else ""


def frames_in(log: str) -> tuple[str, ...]:
    for form in _FRAME_FORMS:
        frames = []
        for match in form.finditer(log):
            file, function = os.path.basename(match["file"] or ""), (match["function"] or "").strip()
            if (function or file) and not _RUNTIME.match(file) and not _RUNTIME.match(function):
                frames.append(_bare(function) or file + match["offset"])
        if frames:
            return tuple(frames[:_FRAMES_KEPT])
    return ()


def _bare(function: str) -> str:
    """A C++ name without its parameters."""
    name = re.sub(r"\((?!anonymous)[^()]*\)( const)?", "", function)
    return function if name == function else _bare(name)


def one_line(text: str) -> str:
    return " ".join(text.split())[:1000]
