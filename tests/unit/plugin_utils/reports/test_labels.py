from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.labels import part_label, where


def test_both_ends_of_a_link_are_spelt_out_in_their_order():
    near, far = ({"kind": "gpu", "serial": f"S{it}", "slot": f"0000:{it}5:00.0", "oam_id": it} for it in (8, 1))
    assert where("0000:85:00.0 to 0000:15:00.0", [far, near]) == f"{part_label(near)} to {part_label(far)}"
