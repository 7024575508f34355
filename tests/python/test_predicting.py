"""`medspan.load` and `predict`."""

import html
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import medspan
import pandas as pd
import pytest
from conftest import FIXTURES, MEDSPAN, attempt, output


@pytest.mark.parametrize("precision", ["auto", "fp32"])
@pytest.mark.parametrize("name", ["run", "ensemble", "cascade"])
def test_mentions_are_the_commands(sample: Path, name: str, precision: Any) -> None:
    folder, posts = sample / name, sample / "test.tsv"
    if name == "cascade":
        folder, posts = FIXTURES / "format-2/exports/both", FIXTURES / "format-2/expected/both.jsonl"
    lines = output(MEDSPAN, "predict", folder, posts, "--precision", precision).splitlines()
    expected = [json.loads(line) for line in lines]
    found = medspan.load(folder, precision=precision).predict(post["text"] for post in expected)
    assert any(found)
    for post, mentions in zip(expected, found, strict=True):
        for span, mention in zip(post["spans"], mentions, strict=True):
            confidence = pytest.approx(span["confidence"], abs=1e-5)
            assert mention == {**span, "text": post["text"][span["start"] : span["end"]], "confidence": confidence}


def test_offsets_slice_python_strings(model: medspan.Model) -> None:
    text = "😩👩‍⚕️ cafe\u0301 \0 I took Tylenol for my back"
    empty, (mention,) = model.predict(["", text])
    assert (empty, text[mention.start : mention.end], mention.text) == ([], "Tylenol", "Tylenol")
    assert [mention.label] == model.labels


def test_a_series_goes_in_and_records_come_out(model: medspan.Model, texts: list[str]) -> None:
    posts = pd.DataFrame({"text": texts}, index=range(1000, 1000 + len(texts)))
    found = model.predict(posts["text"])
    assert found == model.predict(texts) == json.loads(json.dumps(found)) == pickle.loads(pickle.dumps(found))
    frame = pd.DataFrame(found.records())
    assert list(frame) == ["position", "start", "end", "label", "text", "confidence"]
    assert len(frame) == sum(map(len, found)) > 10
    assert all(texts[row.position][row.start : row.end] == row.text for row in frame.itertuples())
    assert list(pd.DataFrame(found[frame.position[0]])) == list(frame)[1:]
    assert model.predict([]) == []


@pytest.mark.parametrize(
    ("texts", "error", "message"),
    [
        (["secret", None], ValueError, "position 1 is missing"),
        (pd.Series(["secret", "b", float("nan")], index=[7, 8, 9]), ValueError, "position 2 is missing"),
        (pd.Series([None], dtype="string"), ValueError, "position 0 is missing"),
        (["a", b"secret"], TypeError, "position 1 is not a string"),
        (["secret \ud83d"], ValueError, "position 0 has half of a surrogate pair"),
        (["a", "secret " * 200_000], medspan.Error, "position 1: the text is longer"),
        ("secret", TypeError, "found one"),
        (pd.DataFrame({"text": ["secret"]}), TypeError, "found a DataFrame"),
        ({"1": "secret"}, TypeError, "found a dict"),
    ],
    ids=range(9),
)
def test_bad_texts_are_named_and_not_quoted(model: medspan.Model, texts: Any, error: Any, message: str) -> None:
    with pytest.raises(error, match=message) as raised:
        model.predict(texts)
    assert "secret" not in str(raised.value)


def test_errors_have_the_commands_message(tmp_path: Path) -> None:
    with pytest.raises(medspan.Error) as raised:
        medspan.load(tmp_path)
    assert attempt(MEDSPAN, "predict", tmp_path, "--text", "a").stderr == f"error: {raised.value}\n"
    for device, message in [("gpu", "unknown device `gpu`"), ("cuda:99", "there is no GPU 99")]:
        with pytest.raises(medspan.Error, match=message):
            medspan.load(FIXTURES / "models/bert", device=device)
    with pytest.raises(medspan.Error, match="unknown precision `int4`"):
        medspan.load(FIXTURES / "models/bert", precision="int4")  # type: ignore[arg-type]


def test_threads_share_a_model(model: medspan.Model, texts: list[str]) -> None:
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(model.predict, [texts] * 4)) == [model.predict(texts)] * 4


def test_a_notebook_shows_posts_as_text(model: medspan.Model) -> None:
    text = "<img src=x onerror=alert(1)> &amp; I took Tylenol for my back"
    found = model.predict([text] * 60)
    page = found[0]._repr_html_()
    assert html.unescape(re.sub("<span.*?</span>|<[^>]*>", "", page)) == text
    assert re.search("<mark[^>]*>Tylenol<span[^>]*>DRUG</span></mark>", page)
    assert "The first 50 of 60 texts" in found._repr_html_()
    assert found[:2]._repr_html_().count("&lt;") == 2


def test_the_cards_pipeline_agrees(sample: Path, model: medspan.Model, texts: list[str]) -> None:
    from transformers import pipeline

    (line,) = re.findall(r"`(pipeline\(.*?\))`", (sample / "run/README.md").read_text())
    tagger = eval(line.replace("THIS_FOLDER", str(sample / "run")), {"pipeline": pipeline})
    # medspan also splits words inside hashtags and between letters and digits, as the card says.
    plain = [text for text in texts if not re.search(r"[^ -~]|[a-z][A-Z]|\d[A-Za-z]|[A-Za-z]\d", text)]
    ours = [[(mention.start, mention.end) for mention in mentions] for mentions in model.predict(plain)]
    assert sum(map(len, ours)) > 10
    assert [[(entity["start"], entity["end"]) for entity in entities] for entities in tagger(plain)] == ours
