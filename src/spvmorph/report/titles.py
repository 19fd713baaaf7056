"""A bug's title, in a maintainer's words."""

from __future__ import annotations

import re

from spvmorph.oracle.symptoms import CRASH, HANG, INVALID
from spvmorph.triage.finding import Finding
from spvmorph.triage.fingerprint import FOLDING, innermost, phase_of

_PHRASES = {
    "branch-with-equal-arms": "a conditional branch with one target",
    "loop-header-with-equal-arms": "a loop header whose branch has one target",
    "break-from-switch": "a break from a loop inside a switch",
    "continue-from-switch": "a continue inside a switch",
    "fall-through": "a case that falls through",
    "call-in-continue-construct": "a call in a continue construct",
    "long-continue-construct": "a continue construct of several blocks",
    "undefined-spec-operand": "OpUndef in OpSpecConstantOp",
    "spec-operation-on-boolean-vector": "OpSpecConstantOp on boolean vectors",
    "bitcast-across-lanes": "an OpBitcast that changes the lane count",
    "particular-name": "a certain name",
    "copied-pointer": "a copied pointer",
    "GLSL.IntegerMinMax": "an integer minimum, maximum or clamp",
    "GLSL.FloatMinMax": "a float minimum, maximum or clamp",
    "OpAtomicMinMax": "an atomic minimum or maximum",
    "OpMulExtended": "an extended multiplication",
    "OpLoopMerge": "a loop",
    "nested-loops": "nested loops",
    "do-while": "a loop that tests last",
    "early-return": "an early return",
    "break": "a break",
    "continue": "a continue",
    "selection": "a selection",
}
_QUALIFIERS = {"odd-width": " that is not 32 bits wide", "other-sign": " of the other signedness"}
_MOST_NAMED = 2


def title_of(finding: Finding) -> str:
    """It holds no markup, whatever the compiler printed."""
    cause, evidence, fingerprint = finding.cause, finding.evidence, finding.fingerprint
    who = " ".join(filter(None, [evidence.component, cause.culprit]))
    phrases = [*map(_phrase, fingerprint.trigger[:_MOST_NAMED])]
    what = " and ".join(phrases) if phrases else "a valid module"
    if subject := evidence.first_wrong.get("subject"):
        is_folded = phase_of(cause.culprit) == FOLDING and "constant" in subject
        # What memory or a phi gives is only as wrong as the way that led to it.
        is_carried = subject.startswith(("OpLoad", "OpPhi", "OpFunctionCall", "OpAtomic"))
        title = (
            f"{who} folds {subject} wrongly" if is_folded else f"{who} miscompiles {what if is_carried else subject}"
        )
    elif cause.outcome == CRASH:
        place = innermost(fingerprint.symptom, 1) if evidence.frames and evidence.message not in cause.symptom else ""
        if "ssertion" in evidence.message:
            title = f"{who} fails an assertion on {what}"
        else:
            where = f" in {place}" if re.fullmatch(r"[\w:~]+", place) else ""
            title = f"{who} crashes{where} on {what}"
    elif fingerprint.names_itself:
        title = f"{who} writes a module that breaks {fingerprint.symptom}"
    elif cause.outcome == INVALID:
        written = "GLSL that does not compile" if "GLSL does not compile" in evidence.message else "an invalid module"
        title = f"{who} writes {written} for {what}"
    else:
        title = f"{who} {'does not finish on' if cause.outcome == HANG else 'miscompiles'} {what}"
    return " ".join(re.sub(r"[^\w .,:+-]|(?<!\w)_|_(?!\w)", " ", title).split())


def _phrase(feature: str) -> str:
    name, _, qualifier = feature.partition(":")
    if qualifier == "odd-width" and name in ("OpAccessChain", "OpSwitch"):
        return f"{'an index' if name == 'OpAccessChain' else 'a switch'}{_QUALIFIERS[qualifier]}"
    return _PHRASES.get(name, name.removeprefix("GLSL.")) + _QUALIFIERS.get(qualifier, "")
