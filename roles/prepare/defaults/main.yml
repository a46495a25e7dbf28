prepare_state: present
