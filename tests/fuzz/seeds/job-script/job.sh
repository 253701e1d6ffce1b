#!/bin/bash
#SBATCH --nodes=2

module load gcc
trap 'rm -f "$input"' EXIT
input=$(mktemp)
cat >"$input" <<-END
	steps = $((2 * 3))
END
prepare() { cp "$input" "${TMPDIR:-/tmp}"; }
for size in 1 2; do
    case $size in
    1) prepare ;;
    *) OMP_NUM_THREADS=4 time srun -n "$size" \
        ./solver <"$input" | tee log ;;
    esac
done
exec mpirun ./finish # the end
