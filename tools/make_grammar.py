"""Derive `spvmorph.ir.grammar` from the Khronos grammar in the spirv-headers package: `pixi run grammar`."""

import json
import keyword
import sys
from pathlib import Path

HEADERS = Path(sys.prefix) / "include/spirv/unified1"
OUT = Path(__file__).parent.parent / "src/spvmorph/ir/grammar"
CREDIT = """\
# Written by `pixi run grammar`; do not edit.
# Derived from the SPIR-V grammar in SPIRV-Headers, copyright The Khronos Group Inc., MIT licence.
"""
NAMED_ENUMS = [
    "AddressingModel", "BuiltIn", "Capability", "Decoration", "Dim", "ExecutionMode", "ExecutionModel",
    "FPRoundingMode", "FunctionControl", "GroupOperation", "ImageFormat", "ImageOperands", "LoopControl",
    "MemoryAccess", "MemoryModel", "MemorySemantics", "Scope", "SelectionControl", "StorageClass",
]  # fmt: skip
# Every other set that Khronos defines takes ids alone.
SETS_WITH_LITERALS = {
    "OpenCL.std": "opencl.std.100",
    "DebugInfo": "debuginfo",
    "OpenCL.DebugInfo.100": "opencl.debuginfo.100",
}
NEVER_CORE = 0xFFFFFF


def read(name):
    return json.loads((HEADERS / f"{name}.grammar.json").read_text())


def shape(operands):
    inputs = [operand for operand in operands if not operand["kind"].startswith("IdResult")]
    return " ".join(operand["kind"] + operand.get("quantifier", "") for operand in inputs)


def number(value):
    return int(value, 0) if isinstance(value, str) else value


def version(entry):
    text = entry.get("version", "1.0")
    return NEVER_CORE if text == "None" else int(text[0]) << 16 | int(text[2]) << 8


def identifier(name):
    return f"{name}_" if keyword.iskeyword(name) else f"Dim{name}" if name[0].isdigit() else name


def write(name, summary, body):
    (OUT / f"{name}.py").write_text(f'{CREDIT}"""{summary}"""\n\n{body}')


def table(name, annotation, rows):
    return f"{name}: {annotation} = {{\n" + "".join(f"    {k!r}: {v!r},\n" for k, v in rows.items()) + "}\n"


def main():
    core, glsl = read("spirv.core"), read("extinst.glsl.std.450")["instructions"]
    sets = {name: read(f"extinst.{file}") for name, file in SETS_WITH_LITERALS.items()}
    enums = {kind["kind"]: kind for kind in core["operand_kinds"] if "enumerants" in kind}
    capability = {
        name: entry["value"]
        for entry in enums["Capability"]["enumerants"]
        for name in [entry["enumerant"], *entry.get("aliases", [])]
    }

    def needs(entry):
        return tuple(capability[name] for name in entry.get("capabilities", []))

    opcodes = "".join(f"{inst['opname'][2:]} = {inst['opcode']}\n" for inst in core["instructions"])
    write("op", "Opcodes, named as in the specification less `Op`.", opcodes)
    extended = "".join(f"{inst['opname']} = {inst['opcode']}\n" for inst in glsl)
    write("glsl", "The instructions of GLSL.std.450.", extended)
    classes = [
        f"\nclass {name}:\n"
        + "".join(f"    {identifier(e['enumerant'])} = {number(e['value'])}\n" for e in enums[name]["enumerants"])
        for name in NAMED_ENUMS
    ]
    write("enums", "Enumerants, as plain integers.", "\n".join(classes))

    instructions = {}
    for inst in core["instructions"]:
        operands = inst.get("operands", [])
        kinds = [operand["kind"] for operand in operands]
        results = "IdResultType" in kinds, "IdResult" in kinds
        row = inst["opname"], *results, inst["class"], shape(operands), version(inst), needs(inst)
        instructions[inst["opcode"]] = row
    all_enums = {kind["kind"]: kind for one in sets.values() for kind in one.get("operand_kinds", [])} | enums
    parameters = {
        name: (kind["category"] == "BitEnum", taking)
        for name, kind in all_enums.items()
        if (taking := {number(e["value"]): shape(e["parameters"]) for e in kind["enumerants"] if "parameters" in e})
    }
    shapes = {
        name: {inst["opcode"]: shape(inst.get("operands", [])) for inst in one["instructions"]}
        for name, one in sets.items()
    }
    capabilities = {
        entry["value"]: (version(entry), needs(entry), tuple(entry.get("extensions", [])))
        for entry in enums["Capability"]["enumerants"]
    }
    tables = [
        "# opcode: name, has a type, has an id, class, operands, first version, capabilities (any one of them)",
        table("INSTRUCTIONS", "dict[int, tuple[str, bool, bool, str, str, int, tuple[int, ...]]]", instructions),
        "# operand kind: is a mask, the further operands that each enumerant takes",
        table("PARAMETERS", "dict[str, tuple[bool, dict[int, str]]]", parameters),
        "# extended set: each instruction's operands. A set that is not here takes ids alone",
        table("EXTENDED", "dict[str, dict[int, str]]", shapes),
        "# capability: first version, the capabilities that it implies, extensions that bring it earlier",
        table("CAPABILITIES", "dict[int, tuple[int, tuple[int, ...], tuple[str, ...]]]", capabilities),
    ]
    write("tables", "The shape and the needs of every instruction.", "\n".join(tables))


if __name__ == "__main__":
    main()
