#%Module1.0
# This file finds the installation from its own place, so link to it and do not copy it.
# Tcl follows the links in all but the last part of a path, hence the added one.
set prefix [file normalize $ModulesCurrentModulefile/_]
set prefix [file join {*}[lrange [file split $prefix] 0 end-5]]

conflict @MODULE@
