# Shared by all scenarios. The links under collections/ stand in for an installed copy.
prerun: false
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
