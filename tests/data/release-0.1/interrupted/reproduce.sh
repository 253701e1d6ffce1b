#!/bin/sh
# Repeats the measurement, into a new directory. Arguments go to 'perfrig run', as in
# ./reproduce.sh -o DIR. Set PERFRIG to use another perfrig.
set -e
cd /tmp/demo
export PATH=/tmp/demo/bin:/usr/bin:/bin
perfrig=/tmp/demo/bin/perfrig
[ -x "$perfrig" ] || perfrig=perfrig
exec "${PERFRIG:-$perfrig}" run --strategy initial \
    --interval 1 \
    --without '' \
    --backend '' \
    --sysroot / \
    --launcher '' \
    --group GENERIC \
    --set detailed.edit-filter=false \
    --set detailed.trace-size=50MB \
    --set energy.sensor=auto \
    --set finetuned.edit-filter=false \
    --set initial.stack-rate=499 \
    --set nvidia.kernels=auto \
    "$@" -- ./calls 100000
