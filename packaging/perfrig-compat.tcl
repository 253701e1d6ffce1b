module-whatis "perfrig under the names of LIKWID's tools, scorep-score and sh5util"
proc ModulesHelp {} {
    puts stderr "Puts perfrig before likwid-perfctr, likwid-pin, likwid-powermeter, likwid-topology,"
    puts stderr "scorep-score and sh5util, and before LIKWID's headers and -llikwid."
}

prepend-path PATH $prefix/compat/bin
prepend-path CPATH $prefix/compat/include
prepend-path LIBRARY_PATH $prefix/compat/lib
