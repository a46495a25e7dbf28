- name: Apply the role under test
  hosts: all
  gather_facts: false
  roles: [../../roles/gpu_node]  # noqa: role-name[path]
