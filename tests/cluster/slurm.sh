#!/usr/bin/env bash
# The Slurm scripts on a real one-node Slurm, with daemons and a configuration of its own. Needs root.
# shellcheck source=tests/cluster/sandbox.sh
source "$(dirname "$0")/sandbox.sh"

hostname localhost
# The resolver gives Slurm no address while 127.0.0.1 is the only one.
ip address add 127.0.0.2/8 dev lo
mkdir state spool
export SLURM_CONF=$PWD/slurm.conf
cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
SlurmdParameters=config_overrides
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=low Nodes=localhost Default=YES PriorityTier=1 GraceTime=60
PartitionName=high Nodes=localhost PriorityTier=2
CONF
mungekey --create --keyfile munge.key
munged --foreground --force --key-file munge.key --socket "$PWD/munge.socket" --pid-file munge.pid --seed-file munge.seed 2>munged.log &
eventually test -S munge.socket
slurmctld -D 2>slurmctld.log &
slurmd -D 2>slurmd.log &
is_idle() { [ "$(sinfo -h -p low -o %t)" = idle ]; }
eventually is_idle

run=(e.toml --device cpu --ranks-per-run 2 --only a)
submit() {
  sbatch --parsable --ntasks-per-node=2 --cpus-per-task=1 --gpus-per-node=0 --output="$1.log" \
    "$repository/launch/slurm.sbatch" "${run[@]}" --store "$@"
}
is() { scontrol show job "$1" | grep -q "JobState=$2"; }
# Slurm holds a requeued job back for two minutes, and refuses one that starts in the second that it ended.
hurry() {
  eventually is "$1" PENDING
  sleep 2
  scontrol update JobId="$1" StartTime=now
}

# The job is held at known steps, so that each signal finds it training.
cc -shared -fPIC -o hold.so "$repository/tests/cluster/hold.c"
cat >holding <<SCRIPT
#!/bin/sh
HOLD_AT=\$(cat mark) LD_PRELOAD=$PWD/hold.so exec "$MEDSPAN" "\$@"
SCRIPT
chmod +x holding

job=$(submit calm)
eventually is "$job" COMPLETED
has calm.log "training on ranks 0 to 1"
echo "ok: srun starts one world"

echo "took step 7" >mark
job=$(MEDSPAN=./holding submit stopped)
eventually test -e held
echo "took step 13" >mark
# What --signal sends before the wall time.
scancel --signal=USR1 "$job"
sleep 2
rm held
hurry "$job"
eventually test -e held
has stopped.log "resumed from step 7"
echo "ok: SIGUSR1 saves and requeues"

echo "no such line" >mark
urgent=$(sbatch --parsable --partition=high --ntasks=2 --output=/dev/null --wrap=true)
is_preempted() { scontrol show job "$1" | grep -q "PreemptTime=2"; }
eventually is_preempted "$job"
sleep 2
rm held
eventually is "$urgent" COMPLETED
hurry "$job"
eventually is "$job" COMPLETED
has stopped.log "resumed from step 13"
same_models calm stopped
echo "ok: a preempted job saves, requeues and ends as an undisturbed one"

# Reading a pipe that nobody writes to is as slow as any download.
mkdir slow
cp dev.tsv test.tsv slow
mkfifo slow/train.tsv
job=$(submit planning --data-dir slow --time-limit 1s)
was_requeued() { scontrol show job "$1" | grep -q "Restarts=1"; }
eventually was_requeued "$job"
has planning.log "nothing to save"
scancel "$job"
eventually is_idle
echo "ok: a job with nothing to save requeues"

# The array's last task has the array's own job id. It is held in one run, while the first trains the other and leaves.
"$MEDSPAN" run e.toml --device cpu --store alone --results alone-tables >/dev/null 2>alone.log
cat >task <<SCRIPT
#!/bin/sh
[ "\$SLURM_ARRAY_TASK_ID" = 2 ] && exec ./holding "\$@"
until [ -e held ]; do sleep 0.1; done
exec "$MEDSPAN" "\$@"
SCRIPT
chmod +x task
echo "took step 7" >mark
job=$(MEDSPAN=./task sbatch --parsable --array=1-2 --cpus-per-task=1 --gpus-per-node=0 \
  --output=task%a.log "$repository/launch/array.sbatch" e.toml --device cpu --store array --results tables)
eventually is "${job}_1" COMPLETED
has task1.log "other jobs hold all that remains"
[ -e tables/results.json ] && fail "a task wrote the tables before the last run had ended"
echo "no such line" >mark
scancel --signal=USR1 "${job}_2"
sleep 2
rm held
hurry "${job}_2"
eventually is "${job}_2" COMPLETED
has task2.log "resumed from step 7"
has task2.log "the tables are in"
was_requeued "${job}_1" && fail "a task requeued the whole array"
same_models alone array
echo "ok: an array's tasks share the runs, and the last writes the tables"

run+=(--set epochs=10000)
job=$(submit cancelled)
eventually grep -q "took step 3" cancelled.log
scancel "$job"
eventually is_idle
is "$job" CANCELLED || fail "a cancelled job came back"
echo "ok: a cancelled job stays cancelled"
