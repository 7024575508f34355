"""The yardstick for training: the same fine-tuning job on Transformers' Trainer.

Labels first subtokens, pads each batch to its longest text, uses fused AdamW (and bf16 on a GPU), and
prints one JSON line. --tuned adds what an expert would: batches grouped by length, bf16 on a processor that
has it and, on a GPU, torch.compile. It tags one label.
"""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import transformers as hf

import torch

from ..tweets import Mention, Tweet, read, read_by_id
from .machine import cpu_precision
from .tags import Span, decode, write_jsonl

UNLABELLED = -100
TAGS = ["O", "B-DRUG", "I-DRUG"]
OUTSIDE, BEGIN, INSIDE = range(3)


class Encoded(NamedTuple):
    features: dict[str, list[int]]
    # Each word's first subtoken, and its span.
    firsts: list[tuple[int, Span]]
    gold: set[Mention]


def encode(tokenizer: Any, tweet: Tweet) -> Encoded:
    words = [match.span() for match in re.finditer(r"\w+|[^\w\s]", tweet.text)]
    tags = [
        next((BEGIN if start <= a else INSIDE for a, b, _ in tweet.spans if start < b and a < end), OUTSIDE)
        for start, end in words
    ]
    pieces = tokenizer([tweet.text[a:b] for a, b in words], is_split_into_words=True, truncation=True, max_length=512)
    owners = pieces.word_ids()
    pairs = zip([None, *owners], owners, strict=False)
    labels = [UNLABELLED if word is None or word == before else tags[word] for before, word in pairs]
    firsts = [(at, words[word]) for at, word in enumerate(owners) if labels[at] != UNLABELLED]
    return Encoded({"input_ids": pieces["input_ids"], "labels": labels}, firsts, tweet.spans)


class StepClock(hf.TrainerCallback):
    """Seconds per step after the first quarter of the run, so warm-up and compilation stay out.

    Grouping by length sorts each quarter of a short run from long to short, so any other cut would skew the lengths.
    """

    def __init__(self) -> None:
        self.marks: list[tuple[int, float]] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step in (max(1, state.max_steps // 4), state.max_steps):
            if args.device.type == "cuda":
                torch.cuda.synchronize()
            self.marks.append((state.global_step, time.perf_counter()))

    def seconds_per_step(self) -> float:
        (first, began), (last, ended) = self.marks
        return (ended - began) / (last - first)


def tag(trainer: Any, texts: list[Encoded]) -> list[list[Mention]]:
    order = sorted(range(len(texts)), key=lambda at: len(texts[at].features["input_ids"]))
    trainer.args.train_sampling_strategy = "random"  # keeps predict() in the order given
    rows = dict(zip(order, trainer.predict([texts[at].features for at in order]).predictions.argmax(-1), strict=True))
    return [decode((TAGS[rows[at][first]], span) for first, span in text.firsts) for at, text in enumerate(texts)]


def strict_f1(trainer: Any, dev: list[Encoded]) -> float:
    hits = total = 0
    for found, text in zip(tag(trainer, dev), dev, strict=True):
        hits, total = hits + len(set(found) & text.gold), total + len(found) + len(text.gold)
    return 2 * hits / max(total, 1)


def write_mentions(trainer: Any, tokenizer: Any, corpus: list[Path], out: Path) -> None:
    tweets = read_by_id(corpus)
    write_jsonl(out, tweets, tag(trainer, [encode(tokenizer, tweet) for tweet in tweets.values()]))


def arguments() -> argparse.Namespace:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("model", help="a hub name or a folder")
    cli.add_argument("--tokenizer")
    cli.add_argument("--train", type=Path, nargs="+", required=True)
    cli.add_argument("--dev", type=Path, nargs="+", default=[])
    cli.add_argument("--test", type=Path, nargs="+", default=[])
    cli.add_argument("--mentions", type=Path, help="a folder for test.jsonl, which medspan can score")
    cli.add_argument("--batch-size", type=int, default=16)
    cli.add_argument("--learning-rate", type=float, default=5e-5)
    cli.add_argument("--epochs", type=float, default=1)
    cli.add_argument("--seed", type=int, default=1)
    cli.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    cli.add_argument("--tuned", action="store_true")
    return cli.parse_args()


def main() -> None:
    args = arguments()
    hf.set_seed(args.seed)
    gpu = args.device == "cuda"
    precision = "bf16" if gpu else cpu_precision() if args.tuned else "fp32"
    tokenizer = hf.AutoTokenizer.from_pretrained(args.tokenizer or args.model, add_prefix_space=True)
    # ModernBERT's tokenizer ignores that argument.
    if hasattr(splitter := tokenizer.backend_tokenizer.pre_tokenizer, "add_prefix_space"):
        splitter.add_prefix_space = True
    model = hf.AutoModelForTokenClassification.from_pretrained(args.model, num_labels=3, dtype=torch.float32)
    train = [encode(tokenizer, tweet).features for tweet in read(args.train)]
    clock = StepClock()
    with tempfile.TemporaryDirectory() as scratch:
        settings = hf.TrainingArguments(
            scratch,
            per_device_train_batch_size=args.batch_size,
            per_device_eval_batch_size=64,
            learning_rate=args.learning_rate,
            num_train_epochs=args.epochs,
            warmup_steps=0.1,
            optim="adamw_torch_fused",
            use_cpu=not gpu,
            bf16=precision == "bf16",
            torch_compile=gpu and args.tuned,
            train_sampling_strategy="group_by_length" if args.tuned else "random",
            seed=args.seed,
            save_strategy="no",
            logging_strategy="no",
            report_to=[],
            disable_tqdm=True,
            dataloader_pin_memory=gpu,
        )
        collator = hf.DataCollatorForTokenClassification(tokenizer)
        trainer = hf.Trainer(model, settings, collator, train_dataset=train, callbacks=[clock])
        trainer.train()
        result = {
            "precision": precision,
            "train_texts_per_second": args.batch_size / clock.seconds_per_step(),
            "mean_tokens_per_text": sum(len(text["input_ids"]) for text in train) / len(train),
            "encoder_weights": model.num_parameters(exclude_embeddings=True),
        }
        if args.dev:
            result["strict_f1"] = strict_f1(trainer, [encode(tokenizer, tweet) for tweet in read(args.dev)])
        if args.test and args.mentions:
            args.mentions.mkdir(parents=True, exist_ok=True)
            write_mentions(trainer, tokenizer, args.test, args.mentions / "test.jsonl")
    print(json.dumps(result))


if __name__ == "__main__":
    main()
