"""Coverage-guided fuzzing of our own readers: `python -m benchmarks.readers READER FOLDER [SECONDS]`.

It needs `pip install atheris`. Any failure but a one-line error stops it, and leaves the input in FOLDER.
"""

import json
import struct
import sys
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["spvmorph"]):
    from spvmorph.errors import SpvmorphError
    from spvmorph.files import blaming
    from spvmorph.formats.loading import open_shader
    from spvmorph.generate.variant import Recipe, generate_unchecked
    from spvmorph.inputs.make import make_job
    from spvmorph.ir.binary import serialise
    from spvmorph.toolchain.shader import BUNDLED, bundled_shaders
    from spvmorph.transforms.facts.file import read_facts
    from spvmorph.transforms.log import log_schema, read_log
    from spvmorph.transforms.reference import Reference, open_reference
    from spvmorph.transforms.replay import replay

    log_schema()

TEXTURED = open_reference(BUNDLED / "textured.frag.spv")
HOST = open_reference(BUNDLED / "matrix_walk_ssa.comp.spv")
ODD_VALUES = [
    0,
    1,
    2,
    7,
    30,
    99,
    -1,
    2**31,
    2**32,
    10**30,
    1.5,
    1e400,
    "",
    "x",
    "7",
    None,
    True,
    [],
    {},
    [[]],
    [0],
    [1] * 5,
]
EVERY_FACT = """{"fact": [{"dataSynonymFact": {"data1": {"object": 30, "index": [1]}, "data2": {"object": 31}}},
    {"blockIsDeadFact": {"blockId": 5}}, {"functionIsLivesafeFact": {"functionId": 10}},
    {"pointeeValueIsIrrelevantFact": {"pointerId": 40}}, {"idIsIrrelevant": {"resultId": 41}},
    {"idEquationFact": {"lhsId": 50, "opcode": 128, "rhsId": [51, 52]}}]}"""


def read_module(path):
    shader = open_shader(path)
    assert serialise(shader.module) == shader.binary
    generate_unchecked(Reference(shader), 0, Recipe(steps=10))


def read_job(path):
    for reference in (TEXTURED, HOST):
        with suppress(SpvmorphError), blaming(path):
            make_job(reference.shader.module, reference.uniform_values, path)


def job_samples():
    page = (Path(__file__).parent.parent / "docs/inputs.md").read_text()
    return [block.partition("```")[0].encode() for block in page.split("```json")[1:]]


def log_samples():
    return [log_schema().to_binary(generate_unchecked(HOST, seed, Recipe(steps=25)).steps) for seed in range(200)]


def mutate_words(data, limit, seed):
    """Mostly one word at a time, since a module with broken framing gets no further than that."""
    rng = Random(seed)
    if len(data) < 24 or rng.random() < 0.3:
        return atheris.Mutate(data, limit)
    at, other = (4 * rng.randrange(len(data) // 4) for _ in range(2))
    word = rng.choice([data[other : other + 4], struct.pack("<I", rng.randrange(70))])
    return data[:at] + word + data[at + 4 :]


def mutate_json(data, limit, seed):
    """Mostly one value at a time, for the same reason."""
    rng = Random(seed)

    def changed(value):
        if not value or not isinstance(value, list | dict) or rng.random() < 0.1:
            return rng.choice([*ODD_VALUES, *rng.sample(range(200), 20)])
        key = rng.choice(range(len(value)) if isinstance(value, list) else list(value))
        value[key] = changed(value[key])
        return value

    with suppress(ValueError, RecursionError):
        if rng.random() < 0.7:
            return json.dumps(changed(json.loads(data))).encode()[:limit]
    return atheris.Mutate(data, limit)


# How to read each sort of file, the samples to start from, and how to change one.
READERS = {
    "module": (read_module, lambda: [path.read_bytes() for path in bundled_shaders()], mutate_words),
    "log": (lambda path: replay(HOST, read_log(path)), log_samples, None),
    "facts": (
        lambda path: generate_unchecked(Reference(HOST.shader, read_facts(path)), 0, Recipe(steps=5)),
        lambda: [(BUNDLED / "heap_sort.comp.facts").read_bytes(), EVERY_FACT.encode()],
        mutate_json,
    ),
    "job": (read_job, job_samples, mutate_json),
}


def main(name, folder, seconds="600"):
    read, samples, mutate = READERS[name]
    corpus, path = Path(folder, "corpus"), Path(folder, "input.spv" if name == "module" else "input")
    corpus.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(samples()):
        (corpus / f"sample-{number}").write_bytes(sample)

    def try_one(data):
        path.write_bytes(data)
        with suppress(SpvmorphError):
            read(path)

    flags = [f"-max_total_time={seconds}", "-timeout=60", "-rss_limit_mb=3000", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], try_one, **{"custom_mutator": mutate} if mutate else {})
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
