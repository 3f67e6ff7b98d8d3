#!/usr/bin/env bash
# Start `jaxmorph train` on every host of a cluster. The arguments after the first are its own.
#
#   train/launch.sh slurm CONFIG -o RUN     in an allocation made with --ntasks-per-node=N and
#                                           --gpus-per-node=N. JAX picks its GPU by local rank, so
#                                           --gpus-per-task=1, which hides the others, fails
#   train/launch.sh tpu CONFIG -o RUN       with TPU_NAME and TPU_ZONE set
#   train/launch.sh ssh CONFIG -o RUN       with HOSTS="first second ...", and PORT if not 9876
#
# Every host needs jaxmorph on its PATH, and must see the current folder, the data and RUN at the
# same paths.
set -euo pipefail

cluster=${1:-}
shift || true
here="cd $(printf %q "$PWD") &&"
train="jaxmorph train$(printf ' %q' "$@")"

case $cluster in
slurm)
    JAXMORPH_CLUSTER=auto exec srun --kill-on-bad-exit jaxmorph train "$@"
    ;;
tpu)
    # gcloud runs its command again when the connection drops, and the first may still be running.
    lock="\${TMPDIR:-/tmp}/jaxmorph-$(printf %s "$here $train" | cksum | cut -d' ' -f1).lock"
    busy="echo 'jaxmorph: this run is still training on this host' >&2"
    exec gcloud compute tpus tpu-vm ssh "${TPU_NAME:?}" --zone "${TPU_ZONE:?}" --worker all \
        --command "$here exec 9>\"$lock\" && { flock -n 9 || { $busy; exit 1; }; } &&
            JAXMORPH_CLUSTER=auto $train"
    ;;
ssh)
    read -ra hosts <<<"${HOSTS:?}"
    coordinator=$(printf %q "${hosts[0]#*@}:${PORT:-9876}")
    jobs=()
    for index in "${!hosts[@]}"; do
        ssh -n "${hosts[index]}" "$here JAX_COORDINATOR_ADDRESS=$coordinator" \
            "JAX_NUM_PROCESSES=${#hosts[@]} JAX_PROCESS_ID=$index $train" &
        jobs+=($!)
    done
    status=0
    for job in "${jobs[@]}"; do wait "$job" || status=$?; done
    exit "$status"
    ;;
*)
    echo "usage: $0 slurm|tpu|ssh CONFIG -o RUN [options of jaxmorph train]" >&2
    exit 2
    ;;
esac
