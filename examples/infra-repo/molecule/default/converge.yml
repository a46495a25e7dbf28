- name: Apply the role under test
  hosts: all
  gather_facts: false
  roles: [gpu_node]
