remedy_kernel_state: present
remedy_kernel_extra_arguments: []
remedy_kernel_absent_arguments: []
