"""Has Transformers write an encoder of a published shape with random weights: `random_family SHAPE FOLDER`.

`random_model` writes the shapes that are needed where there is no Transformers.
"""

import sys
from typing import Any

import transformers as hf

BASE = {"num_hidden_layers": 12, "hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}
SMALL = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 128}
DEBERTA_V3 = {
    "model_type": "deberta-v2",
    "vocab_size": 128_100,
    "relative_attention": True,
    "position_buckets": 256,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
}
SHAPES: dict[str, dict[str, Any]] = {
    "deberta": DEBERTA_V3 | BASE,
    "electra": {"model_type": "electra", "embedding_size": 768, **BASE},
    "small-deberta": DEBERTA_V3 | SMALL,
    "small-electra": {"model_type": "electra", "embedding_size": 32, **SMALL},
    "small-modernbert": {"model_type": "modernbert", **SMALL},
}


def main() -> None:
    hf.set_seed(1)
    hf.AutoModel.from_config(hf.AutoConfig.for_model(**SHAPES[sys.argv[1]])).save_pretrained(sys.argv[2])


if __name__ == "__main__":
    main()
