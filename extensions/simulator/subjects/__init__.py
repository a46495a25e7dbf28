"""One file for each part of a node. Every file here is found by itself and may define:

ORDER           its place among the others, lowest first (default 50)
build(node)     writes the files of a healthy node
on_boot(node)   runs at the first boot and at each reboot
on_shutdown(node)  runs before each reboot
finish(node)    runs once, after the faults of a new node are planted
PROGRAMS        {path on the node: function(node, argv) -> exit code}
@fault(...)     named faults

The package is copied into each node, where the programs run, so keep imports relative and light.
"""
