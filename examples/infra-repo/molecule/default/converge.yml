- name: Apply the role under test  # noqa: role-name[path]
  hosts: all
  gather_facts: false
  roles: [../../roles/gpu_node]
