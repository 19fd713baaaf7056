"""Reading the commands that run pipelines and check buffers."""

from __future__ import annotations

from collections.abc import Mapping

from spvmorph.errors import MalformedError
from spvmorph.formats.amber.lines import Lines, number_of
from spvmorph.formats.amber.script import (
    Buffer,
    Clear,
    Command,
    Copy,
    Expect,
    ExpectAlike,
    ExpectColour,
    ExpectValues,
    Pipeline,
    Run,
    Tolerance,
)

MAX_COMMANDS = 100_000
_COMPARATORS = ("EQ", "NE", "LT", "LE", "GT", "GE")
_ALIKE = ("EQ_BUFFER", "RMSE_BUFFER", "EQ_HISTOGRAM_EMD_BUFFER")


class CommandReader:
    def __init__(self, lines: Lines, pipelines: Mapping[str, Pipeline], buffers: Mapping[str, Buffer]) -> None:
        self._lines, self._pipelines, self._buffers = lines, pipelines, buffers
        self._clear_colours: dict[Pipeline, tuple[float, ...]] = {}
        self.commands: list[Command] = []

    def read(self, word: str) -> None:
        lines, start, times = self._lines, len(self.commands), 1
        if word == "REPEAT":
            times = lines.whole()
        for each in lines.block() if word == "REPEAT" else [word]:
            self._read_one(each)
        if start + (len(self.commands) - start) * times > MAX_COMMANDS:
            raise MalformedError(f"there are more than the limit of {MAX_COMMANDS:,} commands")
        self.commands[start:] *= times

    def _read_one(self, word: str) -> None:
        lines, line = self._lines, self._lines.number
        match word:
            case "RUN":
                self.commands.append(self._run())
            case "EXPECT":
                self.commands.append(self._expect(lines.named(self._buffers, "buffer")))
            case "CLEAR":
                pipeline = lines.named(self._pipelines, "pipeline")
                self.commands.append(Clear(line, pipeline, self._clear_colours.get(pipeline, (0, 0, 0, 0))))
            case "CLEAR_COLOR":
                pipeline = lines.named(self._pipelines, "pipeline")
                self._clear_colours[pipeline] = self._colour(4)
            case "CLEAR_DEPTH" | "CLEAR_STENCIL":
                lines.named(self._pipelines, "pipeline")
                lines.value()
            case "COPY":
                source, _ = lines.named(self._buffers, "buffer"), lines.choice("TO")
                target = lines.named(self._buffers, "buffer")
                if not len(target.data):
                    target.type, target.extent, target.data = source.type, source.extent, source.data
                _demand_alike(source, target)
                self.commands.append(Copy(line, source, target))
            case _:
                raise MalformedError(f"AmberScript has no command {word!r:.40}")

    def _colour(self, channels: int) -> tuple[float, ...]:
        levels = [self._lines.whole() for _ in range(channels)]
        if max(levels) > 255:
            raise MalformedError(f"a colour is from 0 to 255, not {max(levels)}")
        return tuple(level / 255 for level in levels)

    def _run(self) -> Run:
        lines = self._lines
        lines.takes("TIMED_EXECUTION")
        run = Run(lines.number, lines.named(self._pipelines, "pipeline"))
        if lines.has_number():
            if [*run.pipeline.shaders] != ["compute"]:
                raise MalformedError(f"the pipeline {run.pipeline.name} has no compute shader, or has others")
            return run._replace(workgroups=(lines.whole(), lines.whole(), lines.whole()))
        work = lines.choice("DRAW_RECT", "DRAW_GRID", "DRAW_ARRAY", "RAYGEN", "MISS", "HIT", "CALL")
        if work not in ("DRAW_RECT", "DRAW_GRID"):
            lines.skip()
            return run._replace(other="it draws its own geometry" if work == "DRAW_ARRAY" else "it traces rays")
        if not run.pipeline.shaders.keys() >= {"vertex", "fragment"}:
            raise MalformedError(f"the pipeline {run.pipeline.name} lacks a vertex or a fragment shader")
        _, x, y, _ = lines.choice("POS"), lines.value(), lines.value(), lines.choice("SIZE")
        run = run._replace(rectangle=(x, y, lines.value(), lines.value()))
        if work == "DRAW_GRID":
            lines.whole("CELLS")
            lines.whole()
            # A shader of the test's own may move each corner of each cell.
            if run.pipeline.shaders["vertex"].shader.binary:
                return run._replace(rectangle=None, other="it draws a grid through a vertex shader")
        return run

    def _expect(self, buffer: Buffer) -> Expect:
        lines, line = self._lines, self._lines.number
        if (word := lines.choice("IDX", *_ALIKE)) in _ALIKE:
            _demand_alike(buffer, other := lines.named(self._buffers, "buffer"))
            tolerance = 0.0 if word == "EQ_BUFFER" or not lines.choice("TOLERANCE") else lines.value()
            if word == "EQ_HISTOGRAM_EMD_BUFFER" and [kind for _, kind in buffer.type.fields] != ["<u1"] * 4:
                raise MalformedError("histograms are for four channels of 8 bits")
            return ExpectAlike(line, buffer, word, other, tolerance)
        x = lines.whole()
        if lines.has_number():
            area = (x, lines.whole(), lines.whole("SIZE"), lines.whole())
            colour = self._colour(len(lines.choice("EQ_RGB", "EQ_RGBA")) - len("EQ_"))
            width, height, _ = buffer.extent or (0, 0, 0)
            if not buffer.beyond and not (0 < area[2] <= width - area[0] and 0 < area[3] <= height - area[1]):
                raise MalformedError(f"the area is not within {buffer.name}, which is {width} by {height}")
            return ExpectColour(line, buffer, area, colour, self._tolerances())
        tolerances = self._tolerances()
        comparator = lines.choice(*_COMPARATORS[: 1 if tolerances else None])
        values = [number_of(lines.word("a number")), *map(number_of, lines.skip())]
        expected = buffer.type.packed(values)
        if not buffer.beyond and (x % buffer.type.size or x + len(expected) > len(buffer.data)):
            sizes = f"{len(buffer.data)} bytes, in elements of {buffer.type.size}"
            raise MalformedError(f"the values from byte {x} do not fit {buffer.name}, which has {sizes}")
        return ExpectValues(line, buffer, x, comparator, expected, len(values), next(iter(tolerances), None))

    def _tolerances(self) -> list[Tolerance]:
        lines, found = self._lines, list[Tolerance]()
        if lines.takes("TOLERANCE"):
            while not found or lines.has_number():
                found.append(Tolerance(lines.value(), lines.takes("%")))
                lines.takes(",")
        return found


def _demand_alike(first: Buffer, second: Buffer) -> None:
    is_alike = (first.type.fields, len(first.data)) == (second.type.fields, len(second.data))
    if not (is_alike or first.beyond or second.beyond):
        raise MalformedError(f"{first.name} and {second.name} differ in their type or size")
