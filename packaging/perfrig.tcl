module-whatis "Measures how a program performs"
proc ModulesHelp {} {
    puts stderr "Start with 'perfrig run -- ./app' or 'perfrig guide', and see 'man perfrig'."
}

prepend-path PATH $prefix/bin
prepend-path CPATH $prefix/include
prepend-path PKG_CONFIG_PATH $prefix/lib/pkgconfig
# Without MANPATH, man finds the pages from PATH. Setting it would hide the system's.
if {[info exists env(MANPATH)] && $env(MANPATH) ne ""} {
    prepend-path MANPATH $prefix/share/man
}
