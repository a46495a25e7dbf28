# The acceptance_* variables serve the whole collection. Their defaults are applied in Python, so that none leaks
# into the calling play; meta/argument_specs.yml lists them.
{}
