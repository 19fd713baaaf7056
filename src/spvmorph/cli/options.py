"""Options that several commands share."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from spvmorph.errors import SpvmorphError
from spvmorph.formats.format import Reading
from spvmorph.generate.references import load_reference
from spvmorph.generate.variant import known_kinds
from spvmorph.plugins import PluginError
from spvmorph.toolchain.validator import ENVIRONMENTS, OPTIONS
from spvmorph.transforms.reference import Reference

SHADER_HELP = "SPIR-V, assembly, GLSL, HLSL, Slang, WGSL, an Amber test or a Fossilize archive"
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
# Timers overflow beyond about this.
_MOST_SECONDS = 4_000_000


def add_shader(parser: ArgumentParser) -> None:
    parser.add_argument("shader", type=Path, metavar="IN", help=SHADER_HELP)
    add_environment(parser)


def add_environment(parser: ArgumentParser) -> None:
    """How shaders are compiled and validated."""
    add = parser.add_argument
    add(
        "--target-env",
        choices=ENVIRONMENTS,
        metavar="ENV",
        help="validate for this, such as vulkan1.2; by default, for the Vulkan that the module's version implies",
    )
    add("-I", dest="includes", type=Path, action="append", default=[], metavar="DIR", help="look for includes here")
    add("-D", dest="defines", type=_define, action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")


def _define(text: str) -> str:
    if not re.match(r"[A-Za-z_]\w*($|[=(])", text):
        raise ArgumentTypeError(f"expected NAME or NAME=VALUE, not {text!r}")
    return text


def add_validator_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the validator's options, as spirv-val has them")
    for name in OPTIONS:
        group.add_argument(f"--{name}", dest="validator_options", action="append_const", const=name)


def add_log(parser: ArgumentParser) -> None:
    parser.add_argument("log", type=Path, metavar="LOG", help="a log of steps, binary or JSON")


def add_output(parser: ArgumentParser, meaning: str = "the module to write; its logs go beside it") -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=meaning)


def add_job(parser: ArgumentParser) -> None:
    parser.add_argument("--job", type=Path, metavar="FILE", help="a job file that sets the shader's inputs")
    parser.add_argument("--entry-point", metavar="NAME", help="the entry point or shader, if the file has several")


def add_sound(parser: ArgumentParser) -> None:
    parser.add_argument("--sound", action="store_true", help="skip hazardous steps, as well as naming them")


def reference_of(path: Path, options: Namespace) -> Reference:
    return load_reference(path, reading_of(options))


def reading_of(options: Namespace) -> Reading:
    rules = tuple(getattr(options, "validator_options", None) or ())
    return Reading(
        options.job, options.entry_point, options.target_env, (*options.includes,), (*options.defines,), rules
    )


def natural(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if natural(text) == 0:
        raise ArgumentTypeError("expected a number above 0")
    return int(text)


def seconds(text: str) -> float:
    parts = re.findall(r"([0-9]*\.?[0-9]+) ?([a-z]*) ?", text)
    is_whole = "".join(map("".join, parts)) == text.replace(" ", "")
    if not (parts and is_whole) or any(unit not in _SECONDS_IN or (not unit and len(parts) > 1) for _, unit in parts):
        raise ArgumentTypeError(f"expected a time such as 90s, 30m or 1h30m, not {text!r}")
    if total := sum(float(number) * _SECONDS_IN[unit] for number, unit in parts):
        return total
    raise ArgumentTypeError("expected a time above 0")


def timeout(text: str) -> float:
    return min(seconds(text), _MOST_SECONDS)


def add_only(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--only", type=kinds, default=(), metavar="KIND,...", help="these kinds, and the steps that they need first"
    )


def kinds(text: str) -> tuple[str, ...]:
    try:
        return known_kinds(name.strip() for name in text.split(",") if name.strip())
    except PluginError:
        raise
    except SpvmorphError as error:
        raise ArgumentTypeError(str(error)) from None


def add_variables(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--env", type=_variable, action="append", default=[], metavar="NAME=VALUE", help="set this for the target"
    )


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value
