#!/usr/bin/env bash
# Times what sampling, a cascade and halving save, and writes results/savings.md. Close other programs first.
#
#   scripts/savings.sh [LAUNCHER...]
#
# It needs the data and the runs that scripts/results.sh leaves in experiments/store. The peer takes
# over twenty minutes on two cores, so its answers are kept there too; remove `peer` to time it again.
set -euo pipefail

cd "$(dirname "$0")/.."
medspan=${MEDSPAN:-target/release/medspan}
store=experiments/store
data=$store/open-data
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

if [ ! -e "$store/submissions/open-rare/cascade.tsv" ]; then
  echo "error: run \`make results\` first" >&2
  exit 1
fi

# Prints the wall time of a command.
seconds() {
  local TIMEFORMAT=%1R
  { time "$@" >/dev/null 2>"$scratch/log"; } 2>&1 || { cat "$scratch/log" >&2 && return 1; }
}

# Prints a Python expression, in which `it` is the JSON on standard input.
pick() { python3 -c "import json, sys; it = json.load(sys.stdin); print($1)"; }

# Prints A's strict F1 less B's, from the arguments of `compare`.
difference() {
  "$medspan" compare "$@" --json | pick '"{difference:+.3f} [{interval[0]:.3f}, {interval[1]:.3f}]".format(**it["strict"])'
}

peer() {
  .venv/bin/python -m bench.peers.hf_tagger sentence-transformers/all-MiniLM-L6-v2 --tuned --epochs 4 --learning-rate 1e-4 \
    --train "$data"/{medical,everyday}-train.tsv --dev "$data"/{medical,everyday}-dev.tsv \
    --test "$data"/{medical,everyday}-test.tsv --mentions "$store/peer" | tail -n 1 >"$scratch/peer.json"
  mv "$scratch/peer.json" "$store/peer/result.json"
}

training() {
  printf '\n## Training\n\nOne process on all cores, from the files to the dev score. Test is scored afterwards.\n\n'
  printf '| Run | Seconds | Dev strict F1 |\n|---|---|---|\n'
  pick '"| hf_tagger.py --tuned | {seconds:.1f} | {strict_f1:.3f} |".format(**it)' <"$store/peer/result.json"
  sed '/^test = /d' experiments/open-rare.toml >"$scratch/untested.toml"
  for seed in 1 2 3; do
    sed "/^name = \"short\"/,/^seed/s/^seed.*/seed = $seed/; /^\[\[table/,\$d" "$scratch/untested.toml" >"$scratch/one.toml"
    took=$(seconds "$medspan" run "$scratch/one.toml" --only short --data-dir "$data" --store "$scratch/short$seed")
    f1=$(pick '"%.3f" % next(run for run in it["runs"] if run["dev"])["dev"]["strict"]["f1"]' <"$scratch/results/open-rare/results.json")
    echo "| short, seed $seed | $took | $f1 |"
  done
  printf '\n| Less the peer | Test strict F1 |\n|---|---|\n'
  for name in {short,rare}-seed{1,2,3} five; do
    gain=$(difference "$scratch/test.tsv" "$store/submissions/open-rare/$name.tsv" "$store/peer/test.jsonl")
    echo "| $name | $gain |"
  done
}

cascade() {
  printf '\n## Cascade\n\nThe whole predict command on the test tweets, loading included.\n\n'
  printf '| Model | Seconds | Correct mentions |\n|---|---|---|\n'
  for name in five cascade screen; do
    "$medspan" export experiments/open-rare.toml $name "$scratch/$name" --data-dir "$data" --store "$store"
    took=$(seconds "$medspan" predict "$scratch/$name" "$scratch/test.tsv" -o "$scratch/found.jsonl")
    correct=$("$medspan" score "$scratch/test.tsv" "$scratch/found.jsonl" --json | pick 'it["strict"]["true_positives"]')
    echo "| $name | $took | $correct |"
  done
}

halving() {
  printf '\n## Halving\n\nThe whole run command on experiments/open-halving.toml, each in an empty store.\n\n'
  printf '| Grid | Seconds | Epochs | Winner | Its dev strict F1 |\n|---|---|---|---|---|\n'
  for way in full halved; do
    run=("$medspan" run experiments/open-halving.toml --data-dir "$data" --store "$scratch/$way" --results "$scratch/out")
    [ $way = full ] || run+=(--set halving=3)
    took=$(seconds "$@" "${run[@]}")
    epochs=$(pick 'sum(len(run["epochs"]) for run in it["runs"])' <"$scratch/out/results.json")
    winner=$(pick '"{members[0]} | {dev[strict][f1]:.3f}".format(**it["ensembles"][0])' <"$scratch/out/results.json")
    echo "| $way | $took | $epochs | $winner |"
  done
  gain=$(difference "$scratch/test.tsv" "$scratch"/{halved,full}/submissions/open-halving/winner.tsv)
  printf '\nOn test, the halved winner less the full one: %s.\n' "$gain"
}

[ -e "$store/peer/result.json" ] || peer
cat "$data"/{medical,everyday}-test.tsv >"$scratch/test.tsv"
{
  printf '# What sampling, a cascade and halving save\n\n'
  echo "\`make savings\` at commit $(git describe --always --dirty), on $(nproc) cores of $(lscpu | sed -n 's/^Model name: *//p')."
  echo "Each time is one measurement. In brackets: 95% paired bootstrap intervals."
  training
  cascade
  halving "$@"
} >"$scratch/savings.md"
cp "$scratch/savings.md" results/savings.md
