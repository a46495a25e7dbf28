ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/fleet/inventory.yml
prerun: false
scenario:
  test_sequence: [create, converge, idempotence, verify]
