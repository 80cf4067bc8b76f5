"""Bounded, seeded fuzzing of the tokenizer, the model loader and the HTTP description."""

import json
import os
import random
import shutil
import sys
from pathlib import Path

import onnx  # noqa: TID251 (it builds damaged graphs here)
import pytest

from fenlei import Classifier
from fenlei.bundle import name_by_content
from fenlei.errors import ModelError
from tests.helpers.paths import FORMAT_1
from tests.helpers.servers import run, serving

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    10**30,
    1e308,
    "",
    "../x",
    "\0",
    [],
    [[]],
    [""],
    {},
    {"": None},
    {"a": -1},
]
BLOCKS = [
    (0, 0x17F),
    (0x300, 0x36F),
    (0x1100, 0x11FF),
    (0x2000, 0x33FF),
    (0x4E00, 0x4FFF),
    (0xD7F0, 0xE010),
    (0xFB00, 0xFFFF),
    (0x1F100, 0x1F6FF),
    (0, 0x10FFFF),
]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FORMAT_1 / "blend", tmp_path / "model")


def replace_file(folder, name, content):
    """With its hash mended, as a crafted model would have it."""
    new = name_by_content(name, content)
    (folder / new).write_bytes(content)
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text("utf-8").replace(name, new), "utf-8")


def loads(folder):
    try:
        model = Classifier.load(folder, "cpu", threads=1)
    except ModelError:
        return False
    assert len(model.classify(["soup", "酸菜鱼", ""])) == 3
    return True


def test_any_text_gets_tokens_that_are_its_own_characters():
    model, chooser = Classifier.load(FORMAT_1 / "blend", "cpu"), random.Random(0)
    parts = ["soup ", "电脑", "www.", "a@b.c", "1234567", "'", " "]
    texts = [
        "soup "
        + "".join(
            chooser.choice([chr(chooser.randint(*chooser.choice(BLOCKS))), chooser.choice(parts)])
            for _ in range(size)
        )
        for size in [*chooser.choices(range(30), k=4000), *[2500] * 20]
    ]
    for text, result, plain in zip(
        texts, model.attention(texts), model.classify(texts), strict=True
    ):
        end = 0
        for token in result.tokens:
            assert end <= token.start < token.end
            assert (
                text[token.start : (end := token.end)]
                .encode(errors="replace")
                .replace(b"\xef\xbf\xbd", b"?")
                == token.text.replace("\ufffd", "?").encode()
            )
        assert result.score == pytest.approx(plain.score, abs=1e-5)


def test_a_manifest_with_any_odd_value_loads_or_is_refused(copy):
    chooser, whole = random.Random(0), (copy / "manifest.json").read_bytes()
    outcomes = set()
    for _ in range(250):
        holder = manifest = json.loads(whole)
        key = chooser.choice(sorted(holder.keys() - {"settings", "training"}))
        while isinstance(holder[key], dict | list) and holder[key] and chooser.random() < 0.7:
            holder = holder[key]
            key = chooser.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = chooser.choice(ODD_VALUES)
        (copy / "manifest.json").write_text(json.dumps(manifest), "utf-8")
        outcomes.add(loads(copy))
    assert outcomes == {True, False}


def test_files_with_changed_bytes_load_or_are_refused(copy):
    chooser, whole = random.Random(0), (copy / "manifest.json").read_bytes()
    names, refused = sorted(Classifier.load(copy, "cpu").manifest.files), 0
    for _ in range(80):
        (copy / "manifest.json").write_bytes(whole)
        content = bytearray((copy / (name := chooser.choice(names))).read_bytes())
        for _ in range(3):
            content[chooser.randrange(len(content))] = chooser.randrange(256)
        replace_file(copy, name, bytes(content))
        refused += not loads(copy)
    assert refused > 10


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_a_model_cannot_read_outside_its_folder(copy, tmp_path, way):
    manifest = Classifier.load(copy, "cpu").manifest
    outside = Path(shutil.copy(copy / manifest.weights, tmp_path / "outside.bin"))
    if way == "link":
        (copy / manifest.weights).unlink()
        (copy / manifest.weights).symlink_to(outside)
    else:
        graph = onnx.load(copy / manifest.tables, load_external_data=False)
        for entry in (each for tensor in graph.graph.initializer for each in tensor.external_data):
            if entry.key == "location":
                entry.value = str(outside) if way == "absolute" else os.path.relpath(outside, copy)
        replace_file(copy, manifest.tables, graph.SerializeToString())
    assert not loads(copy)


def test_schemathesis_finds_no_fault(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance"
    with serving(FORMAT_1, "--default-model", "at-doucnn") as server:
        done = run(
            *("run", f"http://127.0.0.1:{server.port}/openapi.json", "--checks", checks),
            *(
                "--exclude-path",
                "/metrics",
                "--max-examples",
                30,
                "--seed",
                0,
                "--phases",
                "examples,coverage,fuzzing",
            ),
            program=[Path(sys.executable).parent / "schemathesis"],
            cwd=tmp_path,
        )
        assert done.returncode == 0, done.stdout
        assert "Traceback" not in server.log
