module-whatis "perfrig under the names of the tools of LIKWID, Score-P and Scalasca, and of sh5util"
proc ModulesHelp {} {
    puts stderr "Puts perfrig before likwid-perfctr, likwid-pin, likwid-powermeter, likwid-topology,"
    puts stderr "scorep and its wrappers, scalasca, scan, square and sh5util, and before their"
    puts stderr "headers and -llikwid."
}

prepend-path PATH $prefix/compat/bin
prepend-path CPATH $prefix/compat/include
prepend-path LIBRARY_PATH $prefix/compat/lib
