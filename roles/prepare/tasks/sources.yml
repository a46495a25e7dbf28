- name: Copy the sources from the controller
  ansible.builtin.copy:
    src: "{{ item.source.file }}"
    dest: "{{ item.dest }}"
    mode: "0600"
    decrypt: false
  diff: false
  loop: "{{ __prepare_plan.downloads | selectattr('source.file', 'defined') }}"
  loop_control:
    label: "{{ item.source.file }}"

- name: Download the sources
  ansible.builtin.get_url:
    url: "{{ item.source.url }}"
    checksum: "sha256:{{ item.source.sha256 }}"
    dest: "{{ item.dest }}"
    mode: "0600"
    decompress: false
    timeout: 60
  loop: "{{ __prepare_plan.downloads | selectattr('source.url', 'defined') }}"
  loop_control:
    label: "{{ item.source.url }}"
