#!/usr/bin/env bash
# Runs a command beside a one-node Slurm on the loopback address, and stops Slurm afterwards.
# Needs root and Debian's slurm-wlm and munge. Usage: scripts/local_slurm.sh COMMAND...
set -euo pipefail

state=$(mktemp -d)
chmod 755 "$state"
mkdir "$state/controller" "$state/node"
host=$(hostname -s)
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=defectbench
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) State=UNKNOWN
PartitionName=main Nodes=ALL Default=YES State=UP
CONF

daemons=()
stop() {
    scancel --user "$(id -un)" 2> /dev/null || true
    kill "${daemons[@]}" 2> /dev/null || true
    wait
    rm -rf "$state"
}
trap stop EXIT

(umask 077 && head -c 128 /dev/urandom > "$state/munge.key")
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" > "$state/munge.log" 2>&1 &
daemons+=($!)
for _ in $(seq 50); do [ -S "$state/munge.socket" ] && break; sleep 0.1; done
slurmctld -D > "$state/controller.log" 2>&1 &
daemons+=($!)
slurmd -D -N "$host" > "$state/node.log" 2>&1 &
daemons+=($!)

for _ in $(seq 30); do
    if [ "$(sinfo --noheader --format %t 2> /dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "Slurm did not start:" >&2
tail -n 5 "$state"/*.log >&2
exit 1
