#!/bin/bash -l
{{directives}}
#SBATCH --hint=nomultithread

module purge
{{modules}}
{{run}}
