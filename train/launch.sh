#!/usr/bin/env bash
# Start `jaxmorph train` on every host of a cluster. The arguments after the first are its own.
#
#   train/launch.sh slurm CONFIG -o RUN     inside an allocation with one task for each GPU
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
    exec gcloud compute tpus tpu-vm ssh "${TPU_NAME:?}" --zone "${TPU_ZONE:?}" --worker all \
        --command "$here JAXMORPH_CLUSTER=auto $train"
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
