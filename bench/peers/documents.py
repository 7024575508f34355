"""Joins texts into documents that just fill BERT's 512 positions: `documents MODEL INPUT OUTPUT COUNT`.

One more subtoken would cost medspan a second window, while the peer would cut it off.
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import BertWordPieceTokenizer

from .. import tweets
from ..tweets import Tweet

# [CLS] and [SEP] take the other two.
SUBTOKENS = 510


def document(tokenizer: Any, source: Iterator[Tweet]) -> Tweet:
    whole = next(source)
    while len(encoding := tokenizer.encode(whole.text, add_special_tokens=False)) <= SUBTOKENS:
        whole = tweets.join(whole, next(source))
    cut, _ = encoding.word_to_chars(encoding.word_ids[SUBTOKENS])
    return Tweet(whole.text[:cut].rstrip(), {mention for mention in whole.spans if mention.end <= cut})


def main() -> None:
    model, source, target, count = sys.argv[1:]
    tokenizer = BertWordPieceTokenizer(hf_hub_download(model, "vocab.txt"))
    texts = itertools.cycle(tweets.read([Path(source)]))
    tweets.write(Path(target), (document(tokenizer, texts) for _ in range(int(count))))


if __name__ == "__main__":
    main()
