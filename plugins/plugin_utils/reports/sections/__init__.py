"""The subjects that add to report.html. Each file here is found by itself, and has one or both of

    def fleet_sections(view: View) -> Iterable[Section]                    # on the first page, after the matrix
    def node_sections(view: View, node: NodeReport) -> Iterable[Section]   # on a node's page, after its GPUs

Sections are made of the blocks in `reports/blocks.py`. With nothing to show, yield nothing.
"""
