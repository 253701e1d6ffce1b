#!/bin/sh
# Repeats the measurement, into a new directory. Arguments go to 'perfrig run', as in
# ./reproduce.sh -o DIR. Set PERFRIG to use another perfrig.
set -e
inputs=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)/inputs
[ -d "$inputs" ] || inputs=${inputs%/*/*/*}/inputs
cd /tmp/demo
export PATH=/tmp/demo/bin:/usr/bin:/bin
perfrig=/tmp/demo/bin/perfrig
[ -x "$perfrig" ] || perfrig=perfrig
exec "${PERFRIG:-$perfrig}" run --strategy finetuned \
    --interval 0.01 \
    --without '' \
    --backend '' \
    --sysroot / \
    --launcher '' \
    --processes 4 \
    --group GENERIC \
    --set detailed.edit-filter=false \
    --set detailed.trace-size=50MB \
    --set energy.sensor=auto \
    --set initial.stack-rate=499 \
    --set nvidia.kernels=auto \
    --set finetuned.filter="$inputs"/filter \
    "$@" -- ./ring
