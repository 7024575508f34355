"""Writes the binary files of tests/fixtures/corpus with the libraries that users write theirs with.

The posts are invented and model-labelled. Needs datasets, openpyxl and pyarrow:

    python tests/reference/corpus_files.py tests/fixtures/corpus
"""

import datetime
import sys
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
from datasets import ClassLabel, Dataset, Features, Sequence, Value


def write_dataset(path: Path) -> None:
    features = Features(
        {
            "id": Value("string"),
            "tokens": Sequence(Value("string")),
            "pos_tags": Sequence(ClassLabel(names=["NOUN", "VERB"])),
            "ner_tags": Sequence(ClassLabel(names=["O", "B-MED", "I-MED"])),
        }
    )
    columns = {
        "id": ["a", "b", "c"],
        "tokens": [["took", "folic", "acid"], [], ["Advil", "helps"]],
        "pos_tags": [[1, 0, 0], [], [0, 1]],
        "ner_tags": [[0, 1, 2], [], [1, 0]],
    }
    Dataset.from_dict(columns, features=features).to_parquet(path)


def write_table(path: Path) -> None:
    day = datetime.datetime(1969, 7, 20, 20, 17, 40)
    table = pyarrow.table(
        {
            "tweet_id": [900000000000000123, 900000000000000123, 7],
            "text": ["💊 Advil or zinc", "💊 Advil or zinc", "just tired"],
            "start": [2.0, 11.0, None],
            "end": [7.0, 15.0, None],
            "posted": pyarrow.array([day, day, None], pyarrow.timestamp("ns")),
            "day": [day.date(), day.date(), day.date()],
            "topics": [["pain", None], ["pain", None], []],
        }
    )
    pyarrow.parquet.write_table(table, path, compression="zstd", row_group_size=2)


def write_workbook(path: Path) -> None:
    book = openpyxl.Workbook()
    book.worksheets[0].append(["Read me first"])
    posts = book.create_sheet("posts")
    posts.append(["Labelled posts"])
    posts.append([])
    posts.append([None, "id", "created_at", "text", "start", "end", "span"])
    posts.append([None, "007", datetime.date(2020, 1, 2), "💊 Advil\nor zinc", 2, 7, "Advil"])
    posts.append([])
    posts.append([None, 8, None, 2020, "-", "-", "-"])
    rounded = book.create_sheet("rounded")
    rounded.append(["id", "text"])
    rounded.append([900000000000000123, "just tired"])
    words = book.create_sheet("words")
    for row in [["word", "tag"], ["took", "O"], ["zinc", "B-MED"], [], ["fine", "O"]]:
        words.append(row)
    book.save(path)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_dataset(folder / "dataset.parquet")
    write_table(folder / "table.parquet")
    write_workbook(folder / "posts.xlsx")
