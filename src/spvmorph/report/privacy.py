"""Keeping the user's machine, and our own insides, out of text that goes to a tracker."""

from __future__ import annotations

import re

from spvmorph.triage.finding import Finding

_FOLDERS = re.compile(r"(?<![\w./<-])(?:~|\.{0,2})/(?:[^\s/:'\"`]+/)+")
# What Python's fault handler prints of our worker, around the driver's own frames.
_OURS = re.compile(
    r"^(Fatal Python error.*|(Stack|Current thread.*|Thread 0x.*) \(most recent call first\):|Traceback \(most.*"
    r'|  File ".*\.py", line .*(\n    .*)?|  File "<.*|Extension modules:.*|Current thread\'s C stack trace.*'
    r'|  Binary file "[^"]*(python|libffi|_cffi_backend|libc\.so)[^"]*".*|  <truncated rest of calls>)(\n|$)',
    re.MULTILINE,
)


def without_paths(text: str, finding: Finding) -> str:
    """Each path is cut to its file's name."""
    # A folder's name may hold a space, so those that the target's own settings name go first.
    settings = "\n".join([finding.evidence.spec, finding.cause.target, *finding.evidence.environment.values()])
    for path in sorted(re.findall(r'(?<![\w.<])/[^":<\n]*/', settings), key=len, reverse=True):
        text = text.replace(path, "")
    return _FOLDERS.sub("", text)


def for_tracker(text: str, finding: Finding) -> str:
    return re.sub(r"\n{3,}", "\n\n", without_paths(_OURS.sub("", text), finding)).strip()
