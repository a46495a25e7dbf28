argument_specs:
  main:
    short_description: Run the selected acceptance stages and give each node a verdict
    options:
      acceptance_profile:
        description: >-
          A shipped profile, or a YAML file that extends one.
        type: str
        default: mi355x
      acceptance_overrides:
        description: >-
          Changes to limits, by check id. Each appears in the report.
        type: dict
      acceptance_stages:
        description: >-
          The stages to run, as a list or comma-separated. By default those that the profile requires.
        type: raw
      acceptance_dir:
        description: >-
          Where records and reports are kept, on the controller.
        type: path
        default: acceptance-results
      acceptance_gate:
        description: >-
          Whether a node that did not pass fails the play.
        type: bool
        default: true
      acceptance_sysroot:
        description: >-
          Take the node's files and programs from under this folder. Results are then labelled simulated.
        type: str
      acceptance_group:
        description: >-
          The peers that a node is compared and listed with. By default its innermost inventory group.
        type: str
      acceptance_waivers:
        description: >-
          Each with check, reason, owner, expires and optionally subject.
        type: raw
      acceptance_attestations:
        description: >-
          Each with check, file, owner and statement, for a requirement that this collection does not run.
        type: raw
      acceptance_retired:
        description: >-
          Hosts on record that no longer count in the verdict.
        type: raw
      acceptance_force:
        description: >-
          Run every selected load test again, also those that have a valid result.
        type: bool
        default: false
      acceptance_trial:
        description: >-
          Begin each plan by running every tool briefly, so that output which is not understood shows in minutes.
        type: bool
        default: true
      acceptance_wait:
        description: >-
          Wait for the load tests. Otherwise they are started, and a later run collects them.
        type: bool
        default: true
      acceptance_poll_seconds:
        description: >-
          The longest pause between two looks at running tests.
        type: float
        default: 300
      acceptance_grace_seconds:
        description: >-
          How long a node under test may stay silent before it counts as unreachable.
        type: float
        default: 1800
      acceptance_tool_folders:
        description: >-
          More folders in which to look for AMD's tools.
        type: raw
      acceptance_tool_timeout_seconds:
        description: >-
          How long one call of amd-smi or lspci may take.
        type: float
        default: 60
      acceptance_bmc:
        description: >-
          The node's BMC, as address, username and password. With it, the BIOS and the BMC's firmware are checked.
        type: raw
      acceptance_bios_attributes:
        description: >-
          The site's own names of BIOS attributes, by vendor and setting.
        type: dict
      acceptance_rccl_config:
        description: >-
          An RCCL configuration file of AMD's Cluster Validation Suite, whose runs are added to the profile's.
        type: path
      acceptance_fabric_head:
        description: >-
          The host that launches the fabric tests. By default the first healthy one.
        type: str
      acceptance_fabric_launcher:
        description: >-
          mpirun (the default) or srun.
        type: str
      acceptance_fabric_launcher_args:
        description: >-
          More arguments for the launcher.
        type: raw
      acceptance_fabric_user:
        description: >-
          The user that the launcher runs as. By default root.
        type: str
      acceptance_fabric_address:
        description: >-
          The name or address by which other nodes reach this one. By default its inventory name.
        type: str
      acceptance_fabric_devices:
        description: >-
          The backend RDMA devices. By default the one beside each GPU.
        type: raw
      acceptance_fabric_gid_index:
        description: >-
          The GID index. By default each port's routable RoCE v2 entry.
        type: int
      acceptance_fabric_traffic_class:
        description: >-
          The traffic class of perftest and RCCL, four times the DSCP. By default 104, or 96 on Pollara.
        type: int
      acceptance_fabric_job_key:
        description: >-
          Whether an ssh key may be made for the fabric job where the head node cannot log in to another node.
        type: bool
        default: true
      acceptance_fabric_mpi_folder:
        description: >-
          The folder that holds mpirun, or Open MPI's prefix. By default that of the library that rccl-tests loads.
        type: str
      acceptance_fabric_mpi_interface:
        description: >-
          The interface or subnet for the TCP traffic of MPI and RCCL. By default the one that leads to the head node.
        type: str
      acceptance_fabric_mpi_pml:
        description: >-
          ucx or ob1. By default ob1.
        type: str
      acceptance_fabric_env:
        description: >-
          Variables for every rank. They are recorded, so they must hold no secret.
        type: dict
      acceptance_fabric_env_script:
        description: >-
          A script that every rank sources on its own node.
        type: str
      acceptance_fabric_path:
        description: >-
          Folders to put first in each rank's PATH.
        type: raw
      acceptance_fabric_library_path:
        description: >-
          Folders to put first in each rank's LD_LIBRARY_PATH.
        type: raw
      acceptance_site_checks:
        description: >-
          The site's own checks by name, each with a JMESPath query over the facts, a comparison and a remedy.
        type: dict
      acceptance_slurm:
        description: >-
          Drain the node in Slurm before any load, and return it to service once it is accepted.
        type: bool
      acceptance_slurm_host:
        description: >-
          The host that runs scontrol. By default the controller.
        type: str
      acceptance_slurm_become:
        description: >-
          Whether scontrol runs as root. By default it does.
        type: bool
      acceptance_slurm_node:
        description: >-
          The node's name in Slurm. By default its inventory name, or that name up to the first dot.
        type: str
