"""A generated shader that applies each arithmetic instruction to every pair of edge values, one pair an invocation.

A row is a result type, an instruction and its operands. Types: f, i, u of the width under test; F, I, U of 32 bits;
b; `f3` is a vector, `f3x2` a matrix of two such columns, and `u,u` a struct. Operands are named in `_operands`, and
take the same suffixes.
"""

import math
import re
from dataclasses import replace

import numpy as np

from spvmorph.inputs.make import make_job
from spvmorph.toolchain.assembly import assemble
from tests.interpret.shaders import valid

SIDE = 32
CASES = SIDE * SIDE


def _rows(result, names, operands):
    return [f"{result} {name} {operands}" for name in names.split()]


_ORDERS = "LessThan GreaterThan LessThanEqual GreaterThanEqual"
INTEGER_ROWS = [
    *_rows("i", "OpIAdd OpISub OpIMul OpBitwiseAnd OpBitwiseOr OpBitwiseXor SMin SMax UMin UMax", "i j"),
    *_rows("u", "OpIAdd OpIMul SMin SMax", "i u"),
    *_rows("u2", "OpISub OpBitwiseXor UMax", "u2 j2"),
    *_rows("i", "OpSNegate OpNot SAbs SSign", "i"),
    *_rows("u", "OpSNegate SAbs", "u"),
    *_rows("u", "OpUDiv OpUMod", "u udivisor"),
    "i OpSDiv i divisor",
    "u OpSDiv u divisor",
    *_rows("i", "OpSRem OpSMod", "natural positive"),
    *_rows("i", "OpShiftLeftLogical OpShiftRightLogical OpShiftRightArithmetic", "i shift"),
    "u OpShiftRightArithmetic u shift",
    *_rows("b", "OpIEqual OpINotEqual", "i j"),
    *_rows("b", " ".join(f"Op{sign}{order}" for sign in "SU" for order in _ORDERS.split()), "u j"),
    *_rows("u,u", "OpIAddCarry OpISubBorrow OpUMulExtended", "u v"),
    "i,i OpSMulExtended i j",
    "i SClamp i least most",
    "u UClamp u uleast umost",
    "F OpConvertSToF i",
    "F OpConvertUToF u",
    "i OpConvertFToS Fits",
    "u OpConvertFToU Unsigned",
    "u OpBitcast i",
    "i OpSelect p i j",
    "i OpVectorExtractDynamic i3 index",
    "i3 OpVectorInsertDynamic i3 j index",
]
FLOAT_ROWS = [
    *_rows("f", "OpFAdd OpFSub OpFMul OpFDiv OpFMod OpFRem FMin FMax NMin NMax Step", "x y"),
    *_rows("f", "OpFNegate Round RoundEven Trunc FAbs FSign Floor Ceil Fract Sqrt InverseSqrt", "x"),
    *_rows("f", "FClamp NClamp FMix SmoothStep Fma", "x y z"),
    *_rows(
        "b", " ".join(f"OpF{o}{t}" for o in ("Ord", "Unord") for t in ["Equal", "NotEqual", *_ORDERS.split()]), "x y"
    ),
    *_rows("b", "OpIsNan OpIsInf", "x"),
    "f,f ModfStruct x",
    "f,I FrexpStruct x",
    "f Ldexp x Power",
    "f OpConvertSToF i",
    "f OpConvertUToF u",
    "I OpConvertFToS fits",
    "u OpBitcast x",
    "f OpBitcast u",
    "f2 OpSelect p2 x2 y2",
    *_rows("f", "OpDot Distance", "a3 c3"),
    *_rows("f3", "Cross Reflect", "a3 c3"),
    "f Length a4",
    "f2 Normalize a2",
    "f2 FaceForward a2 c2 d2",
    "f3 Refract a3 c3 d",
    "f2 OpVectorTimesScalar x2 y",
    "f2x2 OpMatrixTimesScalar a2x2 c",
    "f2 OpVectorTimesMatrix a3 c3x2",
    "f3 OpMatrixTimesVector a3x2 c2",
    "f2x2 OpMatrixTimesMatrix a2x3 c3x2",
    "f3x2 OpOuterProduct a3 c2",
    "f2x3 OpTranspose a3x2",
    "f Determinant a3x3",
    "f2x2 MatrixInverse a2x2",
]
# Vulkan has these for 16 and 32 bits.
ELEMENTARY_ROWS = [
    *_rows("f", "Radians Degrees Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh", "x"),
    *_rows("f", "Exp Exp2 Log Log2", "x"),
    *_rows("f", "Pow Atan2", "x y"),
]
WORD_ROWS = [
    *_rows("i", "OpBitReverse OpBitCount FindILsb FindSMsb FindUMsb", "i"),
    *_rows("i", "OpBitFieldSExtract OpBitFieldUExtract", "i offset count"),
    "u OpBitFieldInsert u v offset count",
    *_rows("b", "OpLogicalEqual OpLogicalNotEqual OpLogicalAnd OpLogicalOr", "p q"),
    "b OpLogicalNot p",
    *_rows("b", "OpAll OpAny", "p3"),
    "f OpQuantizeToF16 x",
    *_rows("u", "PackSnorm4x8 PackUnorm4x8", "a4"),
    *_rows("u", "PackSnorm2x16 PackUnorm2x16", "x2"),
    "u PackHalf2x16 a2",
    *_rows("f4", "UnpackSnorm4x8 UnpackUnorm4x8", "u"),
    *_rows("f2", "UnpackSnorm2x16 UnpackUnorm2x16 UnpackHalf2x16", "u"),
    "f Determinant a4x4",
    "f3x3 MatrixInverse a3x3",
    "f4x4 MatrixInverse a4x4",
]
DOT_ROWS = [
    "i OpSDot i3 j3",
    "u OpUDot u2 v2",
    "i OpSUDot i2 u2",
    *_rows("i", "OpSDot OpSUDot", "i j PackedVectorFormat4x8Bit"),
    *_rows("i", "OpSDotAccSat OpSUDotAccSat", "i j least PackedVectorFormat4x8Bit"),
    "u OpUDotAccSat u v umost PackedVectorFormat4x8Bit",
]
_CONVERSIONS = ["I OpSConvert i", "U OpUConvert u", "i OpSConvert Word", "u OpUConvert Word", "I OpSConvert u"]
_FLOAT_CONVERSIONS = ["F OpFConvert x", "f OpFConvert Float"]
# By name: the width, the rows, and the capabilities that they need.
SUITES = {
    "int32": (32, INTEGER_ROWS + WORD_ROWS, ""),
    "float32": (32, FLOAT_ROWS + ELEMENTARY_ROWS, ""),
    "dot products": (32, DOT_ROWS, "DotProduct DotProductInputAll DotProductInput4x8BitPacked"),
    "int8": (8, [*INTEGER_ROWS, *_CONVERSIONS, "U OpBitcast u4", "u4 OpBitcast Word"], "Int8 StorageBuffer8BitAccess"),
    "int16": (16, [*INTEGER_ROWS, *_CONVERSIONS, "U OpBitcast i2"], "Int16 StorageBuffer16BitAccess"),
    "int64": (64, [*INTEGER_ROWS, *_CONVERSIONS, "U2 OpBitcast i", "u OpBitcast Word2"], "Int64"),
    "float16": (16, FLOAT_ROWS + ELEMENTARY_ROWS + _FLOAT_CONVERSIONS, "Float16 Int16 StorageBuffer16BitAccess"),
    "float64": (
        64,
        [*FLOAT_ROWS, *_FLOAT_CONVERSIONS, "f PackDouble2x32 Word2", "U2 UnpackDouble2x32 x"],
        "Float64 Int64",
    ),
}


def _edge_floats(number):
    limits = np.finfo(number)
    values = [0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, 3, -7, 0.1, 1 / 3, -0.7, 0.75, math.pi, -math.pi / 2, 1e-3]
    values += [100, 255.5, 1 - limits.epsneg, 1 + limits.eps, 2 / limits.eps, 6e4, limits.max, -limits.max]
    return np.array([*values, limits.smallest_normal, limits.smallest_subnormal, np.inf, -np.inf, np.nan], number)


def _edge_integers(width):
    top = 1 << width - 1
    values = [0, 1, 2, 3, 5, 7, 8, 31, 32, 100, 127, -1, -2, -3, -7, -8, -100, top - 1, top - 2, top, top + 1, top >> 1]
    values += [(1 << width // 2) + step for step in (-1, 0, 1)] + [2 * top // 3, 4 * top // 3, (1 << 24) + 1]
    values += [0x123456789ABCDEF, 0x3C003C00, 0x7F807F80, 0x80018001]
    return np.array([value % (2 * top) for value in values], f"u{width // 8}")


def _operands(width):
    rng = np.random.default_rng(width)
    first, second = np.divmod(np.arange(CASES), SIDE)
    real, signed = np.dtype(f"f{max(width // 8, 2)}"), np.dtype(f"i{width // 8}")
    integers, reals = _edge_integers(width), _edge_floats(real)
    u, v, w = integers[first], integers[second], rng.choice(integers, CASES)
    i, j, k = u.view(signed), v.view(signed), w.view(signed)
    offset, top = rng.integers(0, width + 1, CASES), 2.0 ** min(width - 1, 62)
    fitting = np.array([0, -0.0, 0.99, -0.99, 1.5, -2.5, 100.7, -top, top * (1 - 2**-24), 126.5])
    return {
        "u": u, "v": v, "i": i, "j": j, "p": first % 2 == 1, "q": second % 3 == 1,
        "udivisor": np.maximum(v, 1), "divisor": np.where((j == 0) | ((j == -1) & (i == np.iinfo(signed).min)), 1, j),
        "natural": np.where(i < 0, ~i, i), "positive": np.maximum(np.where(j < 0, ~j, j), 1),
        "least": np.minimum(j, k), "most": np.maximum(j, k), "uleast": np.minimum(v, w), "umost": np.maximum(v, w),
        "shift": np.uint32(np.where(second == 1, width - 1, second * 3 % width)), "index": np.int32(second % 3),
        "offset": np.uint32(offset), "count": np.uint32(np.minimum(second * 2, width - offset)),
        "x": reals[first], "y": reals[second], "z": rng.choice(reals, CASES),
        **{name: rng.choice(reals[:18], CASES) for name in "acd"},
        "Fits": np.float32(rng.choice(fitting, CASES)),
        "Unsigned": np.float32(2 * abs(rng.choice(fitting[:-3], CASES))),
        "fits": rng.choice(fitting[:7], CASES).astype(real), "Power": np.int32((second - 16) * (1 + first % 9)),
        "Word": _edge_integers(32)[first], "Float": _edge_floats(np.float32)[first],
    }  # fmt: skip


class EdgeCases:
    """The shader and its job. `results` has each row's slices of the output buffer, and their NumPy type."""

    def __init__(self, suite, local_size=128):
        width, rows, capabilities = SUITES[suite]
        self._operands = _operands(width)
        self._letters = {"b": np.dtype(bool), "F": np.dtype("f4"), "I": np.dtype("i4"), "U": np.dtype("u4")}
        self._letters |= {letter: self._operands[name].dtype for letter, name in zip("fiu", "xiu", strict=True)}
        self._declared, self._body, self._inputs, self._outputs = {}, [], [], []
        self._loaded, self.results = {}, {}
        for row in rows:
            self._add_row(row)
        self.shader = valid(assemble(self._text(capabilities, local_size), "vulkan1.3"), "vulkan1.3")
        self.input_spans = [(8 * CASES * at, 8 * CASES * (at + 1), x.itemsize) for at, x in enumerate(self._inputs)]
        job = make_job(self.shader.module)
        inputs = replace(job.buffers[0], data=b"".join(_padded(each.tobytes()) for each in self._inputs))
        outputs = replace(job.buffers[1], data=bytes(8 * CASES * len(self._outputs)))
        self.job = replace(job, buffers=(inputs, outputs), workgroups=(CASES // local_size, 1, 1))

    def _declare(self, text):
        return self._declared.setdefault(text, f"%d{len(self._declared)}")

    def _emit(self, text):
        self._body.append(f"%r{len(self._body)} = {text}")
        return f"%r{len(self._body) - 1}"

    def _type(self, number, shape=()):
        if shape:
            return self._declare(
                f"OpType{['Vector', 'Matrix'][len(shape) - 1]} {self._type(number, shape[:-1])} {shape[-1]}"
            )
        bits = 8 * number.itemsize
        kinds = {"b": "Bool", "f": f"Float {bits}", "i": f"Int {bits} 1", "u": f"Int {bits} 0"}
        return self._declare(f"OpType{kinds[number.kind]}")

    def _word(self, value):
        return self._declare(f"OpConstant {self._type(np.dtype('u4'))} {value}")

    def _element(self, block, member, number):
        pointer = self._declare(f"OpTypePointer StorageBuffer {self._type(number)}")
        return self._emit(f"OpAccessChain {pointer} %{block} {self._word(member)} %case")

    def _load(self, name, turn):
        """Each further component of a composite has the same values in another order."""
        if (name, turn) not in self._loaded:
            values = self._operands[name]
            values = np.random.default_rng(turn).permutation(values) if turn else values
            self._inputs.append(stored := np.uint32(values) if values.dtype == bool else values)
            pointer = self._element("inputs", len(self._inputs) - 1, stored.dtype)
            loaded = self._emit(f"OpLoad {self._type(stored.dtype)} {pointer}")
            if values.dtype == bool:
                loaded = self._emit(f"OpINotEqual {self._type(values.dtype)} {loaded} {self._word(0)}")
            self._loaded[name, turn] = loaded
        return self._loaded[name, turn]

    def _operand(self, name, shape, turn=0):
        if not shape:
            return self._load(name, turn)
        parts = [self._operand(name, shape[:-1], turn + at * math.prod(shape[:-1])) for at in range(shape[-1])]
        return self._emit(f"OpCompositeConstruct {self._type(self._operands[name].dtype, shape)} {' '.join(parts)}")

    def _add_row(self, row):
        result, name, *operands = row.split()
        members = [(self._letters[letter], shape) for letter, shape in map(_split, result.split(","))]
        types = [self._type(*member) for member in members]
        whole = types[0] if len(types) == 1 else self._declare(f"OpTypeStruct {' '.join(types)}")
        ids = [each if each.startswith("Packed") else self._operand(*_split(each)) for each in operands]
        head = f"{name} {whole}" if name.startswith("Op") else f"OpExtInst {whole} %glsl {name}"
        value = self._emit(f"{head} {' '.join(ids)}")
        self.results[row] = []
        for member, (number, shape) in enumerate(members):
            for indices in np.ndindex(*shape[::-1]):
                path = " ".join(map(str, [member] * (len(members) > 1) + [*indices]))
                scalar = self._emit(f"OpCompositeExtract {self._type(number)} {value} {path}") if path else value
                self._store(row, scalar, number)

    def _store(self, row, scalar, number):
        if number.kind == "b":
            number = np.dtype("u4")
            scalar = self._emit(f"OpSelect {self._type(number)} {scalar} {self._word(1)} {self._word(0)}")
        start = 8 * CASES * len(self._outputs)
        self.results[row].append((slice(start, start + CASES * number.itemsize), number))
        self._body.append(f"OpStore {self._element('outputs', len(self._outputs), number)} {scalar}")
        self._outputs.append(number)

    def _text(self, capabilities, local_size):
        word, decorations, variables = np.dtype("u4"), {}, []
        blocks = {"inputs": [each.dtype for each in self._inputs], "outputs": self._outputs}
        for binding, (name, numbers) in enumerate(blocks.items()):
            arrays = [self._declare(f"OpTypeArray {self._type(number)} {self._word(CASES)}") for number in numbers]
            block = self._declare(f"OpTypeStruct {' '.join(arrays)}")
            variables.append(
                f"%{name} = OpVariable {self._declare(f'OpTypePointer StorageBuffer {block}')} StorageBuffer"
            )
            lines = [f"OpDecorate {array} ArrayStride {n.itemsize}" for array, n in zip(arrays, numbers, strict=True)]
            lines += [f"OpMemberDecorate {block} {at} Offset {8 * CASES * at}" for at in range(len(arrays))]
            lines += [f"OpDecorate {block} Block", f"OpDecorate %{name} DescriptorSet 0"]
            decorations |= dict.fromkeys([*lines, f"OpDecorate %{name} Binding {binding}"])
        triple, void = self._type(word, (3,)), self._declare("OpTypeVoid")
        variables.append(f"%id = OpVariable {self._declare(f'OpTypePointer Input {triple}')} Input")
        function = f"%main = OpFunction {void} None {self._declare(f'OpTypeFunction {void}')}"
        return "\n".join([
            *[f"OpCapability {name}" for name in ["Shader", *capabilities.split()]],
            '%glsl = OpExtInstImport "GLSL.std.450"', "OpMemoryModel Logical GLSL450",
            'OpEntryPoint GLCompute %main "main" %id %inputs %outputs',
            f"OpExecutionMode %main LocalSize {local_size} 1 1",
            "OpDecorate %id BuiltIn GlobalInvocationId", "OpDecorate %inputs NonWritable", *decorations,
            *[f"{name} = {text}" for text, name in self._declared.items()], *variables, function, "%entry = OpLabel",
            f"%ids = OpLoad {triple} %id", f"%case = OpCompositeExtract {self._type(word)} %ids 0",
            *self._body, "OpReturn", "OpFunctionEnd",
        ])  # fmt: skip

    def describe(self, difference):
        """The row and the operands of a wrong word."""
        for row, parts in self.results.items():
            for span, number in parts:
                if span.start <= 4 * difference.word < span.stop:
                    case = (4 * difference.word - span.start) // number.itemsize
                    names = [_split(each)[0] for each in row.split()[2:] if not each.startswith("Packed")]
                    return row, f"{[self._operands[name][case].item() for name in names]}: {difference}"
        return "padding", str(difference)


def _split(name):
    stem, sizes = re.fullmatch(r"([A-Za-z]+?)(\d(?:x\d)?)?", name).groups("")
    return stem, tuple(int(size) for size in sizes.split("x") if size)


def _padded(data):
    return data.ljust(8 * CASES, b"\0")
