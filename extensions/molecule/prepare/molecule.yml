prerun: false
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
scenario:
  test_sequence:
    - create
    - check
    - verify no_tools.yml
    - converge
    - idempotence
    - verify
    - side_effect
    - verify no_tools.yml
    - destroy
