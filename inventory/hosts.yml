# An example. Copy this folder to `cluster`, edit it, and run: ansible-playbook accept.yml -i cluster
# A node's innermost group holds the peers that its firmware and results are compared with.
all:
  children:
    rack1:
      hosts:
        gpu[01:04].example.com:
    rack2:
      hosts:
        gpu[05:08].example.com:
