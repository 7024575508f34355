#!/usr/bin/env bash
# A full disk, and a sweep on two hosts that are network namespaces. Needs root.
# shellcheck source=tests/cluster/sandbox.sh
source "$(dirname "$0")/sandbox.sh"
run=(e.toml --device cpu)

# The disk fills up while saving resume state, and then while committing a model.
"$MEDSPAN" run "${run[@]}" --store roomy >/dev/null 2>roomy.log
mkdir disk
mount -t tmpfs -o size=100k tmpfs disk
for interval in 0 300; do
  "$MEDSPAN" run "${run[@]}" --store disk --set save_every_seconds=$interval 2>full.log && fail "a full disk passed"
  has full.log "error: while working on"
  has full.log "No space left on device"
  has full.log "disk/"
done
mount -o remount,size=10m disk
"$MEDSPAN" run "${run[@]}" --store disk >/dev/null 2>freed.log || fail "no recovery from a full disk"
same_models roomy disk
echo "ok: a full disk"

# This namespace is the host `near`. mpirun reaches `far` over a veth pair, through a stand-in for ssh.
mount -t tmpfs tmpfs /run
printf '127.0.0.1 localhost\n10.200.0.1 near\n10.200.0.2 far\n' >names
mount --bind names /etc/hosts
hostname near
ip netns add far
ip link add near0 type veth peer name far0 netns far
ip address add 10.200.0.1/24 dev near0
ip link set near0 up
ip -n far address add 10.200.0.2/24 dev far0
ip -n far link set far0 up
ip -n far link set lo up
mkdir local
cat >remote <<'SCRIPT'
#!/bin/sh
shift
exec env -u XDG_CACHE_HOME ip netns exec far unshare --uts sh -c "hostname far; mount -t tmpfs tmpfs $SCRATCH/local; $*"
SCRIPT
chmod +x remote
printf 'near slots=1\nfar slots=1\n' >hostfile
export OMPI_MCA_plm_rsh_agent=$PWD/remote OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self
launch() { "$repository/launch/hosts.sh" hostfile "${run[@]}" "$@" >/dev/null 2>hosts.log; }

RANKS=2 OMPI_MCA_rmaps_base_oversubscribe=1 "$repository/launch/node.sh" "${run[@]}" --ranks-per-run 2 --store one-host \
  >/dev/null 2>node.log || fail "one host"
launch --ranks-per-run 2 --store two-hosts || fail "two hosts"
same_models one-host two-hosts
launch --ranks-per-run 1 --store a-run-each || fail "a run for each host"
same_models roomy a-run-each
echo "ok: a sweep across two hosts"

launch --only a --set epochs=10000 --store measured &
launcher=$!
eventually grep -q "GB/s between hosts" hosts.log
eventually grep -q "took step 3" hosts.log
pkill -USR1 -P "$launcher"
wait "$launcher" && fail "a stopped job passed"
echo "ok: the link between hosts is measured"

cat >telling <<'SCRIPT'
#!/bin/sh
echo "$(hostname) caches in $XDG_CACHE_HOME" >&2
SCRIPT
chmod +x telling
XDG_CACHE_HOME=/shared MEDSPAN=./telling launch
has hosts.log "far caches in /shared"
echo "ok: the cache's folder reaches other hosts"

launch --store local/store && fail "a store that only one host has passed"
has hosts.log "error: rank 1 on far: it does not see rank 0's store"
echo "ok: a store that one host cannot see"

launch --ranks-per-run 2 --set epochs=10000 --stall-limit 3s &
launcher=$!
eventually grep -q "took step 3" hosts.log
mapfile -t on_far < <(ip netns pids far)
kill -STOP "${on_far[@]}"
eventually grep -q "error: rank 1 on far has shown no sign of life" hosts.log
kill -KILL "${on_far[@]}" 2>/dev/null || true
wait "$launcher" && fail "a frozen host passed"
echo "ok: a frozen host"
