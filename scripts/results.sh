#!/usr/bin/env bash
# Runs the experiments on the open corpora and writes their tables under results/.
#
#   scripts/results.sh DATA [LAUNCHER...]
#
# Finished runs stay in experiments/store, so a second call trains only what is missing.
set -euo pipefail

corpora=$(realpath -m "${1:?name the folder of the open corpora}")
shift
cd "$(dirname "$0")/.."
medspan=${MEDSPAN:-target/release/medspan}
store=experiments/store
data=$store/open-data

if ! ls "$corpora"/{tweets/medical-train.tsv,forum/{train,dev}.jsonl,ncbi-disease/train.conll,lexicon/drugbank-vocabulary.csv} >/dev/null; then
  echo "error: the open corpora are not in $corpora" >&2
  echo "help: results/README.md lists the files; name their folder with \`make results DATA=DIR\`" >&2
  exit 1
fi
mkdir -p "$data"
cp -f "$corpora"/tweets/*.tsv "$corpora"/ncbi-disease/*.conll "$corpora/lexicon/drugbank-vocabulary.csv" "$data"
cp -f "$corpora/forum/train.jsonl" "$data/forum-train.jsonl"
cp -f "$corpora/forum/dev.jsonl" "$data/forum-dev.jsonl"
head -n 500 "$corpora/forum/train.jsonl" >"$data/forum-train-500.jsonl"
"$medspan" convert "$data/everyday-train.tsv" - | head -n 1200 | "$medspan" convert --format jsonl - "$data/everyday-train-1200.tsv"
"$medspan" convert "$data/everyday-dev.tsv" - | head -n 300 | "$medspan" convert --format jsonl - "$data/everyday-dev-300.tsv"

for name in open-sweep open-nvidia open-michigan open-rare open-rare-mixed open-lexicon open-transfer open-precision; do
  experiment=("experiments/$name.toml" --data-dir "$data" --store "$store" --results "results/$name")
  plan=$("$medspan" plan "${experiment[@]}")
  "$@" "$medspan" run "${experiment[@]}" --ranks-per-run 1
  # The note describes the training, so it stays when nothing was trained.
  if [[ $plan != *" 0 to train"* || ! -e results/$name/provenance.md ]]; then
    cat >"results/$name/provenance.md" <<NOTE
# Where these tables came from

| | |
|---|---|
| Manifest | [experiments/$name.toml](../../experiments/$name.toml) |
| Trained at commit | $(git describe --always --dirty) |
| Hardware | $(lscpu | sed -n 's/^Model name: *//p'), $(nproc) cores$(nvidia-smi --query-gpu=name --format=csv,noheader 2>/dev/null | sed 's/^/, /' | tr -d '\n') |
| Data | [Open corpora](../README.md#data), not the papers' corpus |
| Command | \`make results DATA=DIR\`, which launched with \`${*:-no launcher}\` |
NOTE
  fi
done
