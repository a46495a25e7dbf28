remedy_os_state: present
remedy_os_topics: []
