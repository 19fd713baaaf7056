"""The Khronos validator: in this process where its shared library is installed, else through spirv-val."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import cache, lru_cache
from typing import NamedTuple

from spvmorph.errors import MalformedError
from spvmorph.ir.binary import VERSIONS, native_words, version_name, version_of
from spvmorph.toolchain.programs import run_program

# Each environment's name on the tools' command lines, and its number in libspirv.h.
ENVIRONMENTS = {
    "vulkan1.0": 1, "vulkan1.1": 18, "vulkan1.1spv1.4": 21, "vulkan1.2": 23, "vulkan1.3": 25, "vulkan1.4": 26,
    "spv1.0": 0, "spv1.1": 2, "spv1.2": 10, "spv1.3": 17, "spv1.4": 20, "spv1.5": 22, "spv1.6": 24,
}  # fmt: skip
# Each option of spirv-val, and its setter in the library.
OPTIONS = {
    "before-hlsl-legalization": "BeforeHlslLegalization",
    "relax-block-layout": "RelaxBlockLayout",
    "relax-logical-pointer": "RelaxLogicalPointer",
    "relax-struct-store": "RelaxStoreStruct",
    "scalar-block-layout": "ScalarBlockLayout",
    "skip-block-layout": "SkipBlockLayout",
}
# The last version of SPIR-V that each version of Vulkan takes.
_LAST_VERSIONS = {"vulkan1.0": "1.0", "vulkan1.1": "1.3", "vulkan1.2": "1.5", "vulkan1.3": "1.6", "vulkan1.4": "1.6"}
# How a complaint names one of Vulkan's own rules.
VULKAN_RULE = "VUID-"
_DEBUG_SET, _UNKNOWN_SET = b"NonSemantic.Shader.DebugInfo", b"NonSemantic.Hidden.DebugInfo"
_LIBRARIES = [
    "lib/libSPIRV-Tools-shared.so",
    "lib/libSPIRV-Tools-shared.dylib",
    "Library/bin/SPIRV-Tools-shared.dll",
]


def implied_environment(binary: bytes) -> str:
    return environment_for(version_of(binary))


def environment_for(version: int) -> str:
    """The first Vulkan version that takes this version of SPIR-V."""
    if (name := version_name(version)) not in VERSIONS:
        raise MalformedError(f"SPIR-V {name} is not one of the versions 1.0 to 1.6")
    return next(environment for environment in ENVIRONMENTS if VERSIONS[name] <= _last_version(environment))


def _last_version(environment: str) -> int:
    return VERSIONS[environment.partition("spv")[2] or _LAST_VERSIONS[environment]]


def _takes(environment: str, binary: bytes) -> bool:
    return version_of(binary) <= _last_version(environment)


class Validator(NamedTuple):
    """The rules that a reference met, and so that its variants must meet.

    A variant that was raised past the environment's last version is held to the rules of its own.
    """

    environment: str
    options: tuple[str, ...] = ()

    def for_module(self, binary: bytes) -> Validator:
        return self if _takes(self.environment, binary) else self._replace(environment=implied_environment(binary))

    def complaint(self, binary: bytes) -> str | None:
        """Why the module is invalid, or None."""
        words = b""
        try:
            words = native_words(binary).tobytes()
            environment = self.for_module(binary).environment
            # SPIRV-Tools 2026.4 aborts when it quotes the source of a module whose debug information holds none.
            if _library() and _DEBUG_SET not in words:
                return _validate_in_process(Validator(environment, self.options), words)
            flags = [f"--{option}" for option in self.options]
            run_program("spirv-val", ["--target-env", environment, *flags, "-"], words)
        except MalformedError as error:
            # Each system words the abort differently, and none as the validator words an error.
            if _DEBUG_SET in words and not str(error).startswith("error"):
                return self.complaint(words.replace(_DEBUG_SET, _UNKNOWN_SET)) or "its debug information is invalid"
            return str(error).removeprefix("error: ")
        return None


# A reader asks, to find the version that a source needs, and then so does its caller.
@lru_cache(maxsize=2)
def validator_for(binary: bytes, environment: str | None = None, options: tuple[str, ...] = ()) -> Validator:
    """The validator that a reference passes; raises its complaint if there is none.

    A module cannot say that it needs the scalar block layout, or what Vulkan 1.3 allows, so those are tried next.
    """
    if environment and environment not in ENVIRONMENTS:
        raise MalformedError(f"the environment {environment!r} is not one of {', '.join(ENVIRONMENTS)}")
    strict = Validator(environment or implied_environment(binary), options)
    if not _takes(strict.environment, binary):
        raise MalformedError(
            f"its version of SPIR-V is too new for {environment}; {implied_environment(binary)} takes it"
        )
    complaint = strict.complaint(binary)
    if complaint is None:
        return strict
    scalar = (*options, "scalar-block-layout")
    later = [] if environment or "LocalSizeId" not in complaint else [Validator("vulkan1.3", scalar)]
    for looser in [Validator(strict.environment, scalar), *later]:
        if looser.complaint(binary) is None:
            return looser
    raise MalformedError(f"not valid for {strict.environment}: {' '.join(complaint.split())}")


def needs_scalar_layout(binary: bytes) -> bool:
    """Whether a module is valid only on a device with that feature."""
    strict = Validator(implied_environment(binary))
    return bool(strict.complaint(binary)) and not strict._replace(options=("scalar-block-layout",)).complaint(binary)


class _Diagnostic(ctypes.Structure):
    _fields_ = (("position", ctypes.c_size_t * 3), ("error", ctypes.c_char_p))


class _Binary(ctypes.Structure):
    _fields_ = (("code", ctypes.c_char_p), ("word_count", ctypes.c_size_t))


@cache
def _library() -> ctypes.CDLL | None:
    paths = (os.path.join(sys.prefix, name) for name in _LIBRARIES)
    return next((ctypes.CDLL(path) for path in paths if os.path.exists(path)), None)


@cache
def _handles(validator: Validator) -> tuple[ctypes.CDLL, ctypes.c_void_p, ctypes.c_void_p]:
    library = _library()
    assert library is not None
    library.spvContextCreate.restype = library.spvValidatorOptionsCreate.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.spvContextCreate(ENVIRONMENTS[validator.environment]))
    options = ctypes.c_void_p(library.spvValidatorOptionsCreate())
    for option in validator.options:
        getattr(library, f"spvValidatorOptionsSet{OPTIONS[option]}")(options, ctypes.c_bool(True))
    # Friendly names cost a second parse of every module, valid or not.
    library.spvValidatorOptionsSetFriendlyNames(options, ctypes.c_bool(False))
    return library, context, options


def _validate_in_process(validator: Validator, words: bytes) -> str | None:
    library, context, options = _handles(validator)
    diagnostic = ctypes.POINTER(_Diagnostic)()
    binary = _Binary(words, len(words) // 4)
    status = library.spvValidateWithOptions(context, options, ctypes.byref(binary), ctypes.byref(diagnostic))
    message = diagnostic.contents.error.decode(errors="replace").strip() if diagnostic else f"status {status}"
    library.spvDiagnosticDestroy(diagnostic)
    return message if status else None
