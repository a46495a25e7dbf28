---
ancestor: null
releases:
  1.0.0:
    changes:
      release_summary: The first release.
    release_date: '2026-12-25'
  1.1.0:
    changes:
      bugfixes:
        - A BIOS restore fails when its previous values are missing. ``redfish_bios``
          takes ``missing_backup=warn`` to go on. A rollback of all remedies only
          warns, unless the node's own note says that its BIOS was changed.
        - A GPU hang or memory fault in RCCL fails, and a failed run quotes the line
          that decided it.
        - A GPU whose error reporting is off fails, and a counter that reads ``N/A``
          no longer passes.
        - A NIC that vanished, a port at too low a speed and a NIC's uncorrectable
          PCIe errors are faults that need a repair.
        - A NIC that was swapped voids the fabric tests, also in a run without that
          stage.
        - A busy BMC is asked again, a change that it accepts for later is followed,
          and ``Bios/SD`` is found.
        - A changed power cap or partition mode voids the load tests, and a changed
          test parameter lets a slow node be tested again.
        - A check of the whole cluster was ``pass`` although it had rejected or left
          out nodes. It now warns, and names them.
        - A criterion that a node failed is no longer dropped by leaving its variable
          out.
        - A failure that AGFHC reports in any of its places counts. A pass no longer
          needs its rows and records to line up.
        - A fault follows its parts to any slot, server or name, and a node hands
          its faults to a new results folder.
        - A fault in the rest between two steps fails the step before it, and no further
          load starts.
        - A fault that is followed by a crash is kept, and waiving ``reboot`` does
          not excuse it.
        - A forced rollback restores a half-written ``grub.cfg`` or BLS entry.
        - A job that is collected after a reboot brings the faults that were logged
          since it ended.
        - A kernel message that says uncorrectable or fatal is never sorted as a corrected
          error.
        - A link that slows or narrows under load fails the step, as do more PCIe
          retries than ``max_retries``.
        - A load module fails if the hardware shows a fault while it runs, such as
          a new uncorrectable ECC error, and returns ``hardware_faults``. With ``fail_on_hardware_faults=false``
          it only returns them.
        - A lower power cap, a lighter test, more logging or work on another GPU or
          NIC no longer clears a failed test.
        - A no-break space in a variable compares as a space.
        - A node is not rebooted into an entry that lacks its kernel, its initrd or
          amdgpu, and no remedy makes such an entry the default.
        - A node that failed the finance benchmark against other nodes is no longer
          accepted by a forced second run, another group or a new folder. It needs
          a changed setup or a repair record first, and then a test beside its peers.
        - A node that waits for its turn in a fabric job is not rebooted.
        - A plan no longer rests after a step whose tool is not installed.
        - A merge of results folders that puts a node's later run before an earlier
          one leaves that node incomplete.
        - A limit of ``node.drift`` or ``node.outlier`` that failed a node lasts until
          it is withdrawn, and follows the server to another name. A run in check
          mode is no baseline.
        - A restarted unit keeps its job's results, and a strategy that lets hosts
          run ahead is refused.
        - A run that could not store its reading leaves the node incomplete, and a
          wrong clock no longer dates later evidence.
        - A step is ``unknown`` if a fatal counter that the node shows at rest could
          not be read as the step began.
        - A test is no pass for a GPU that never worked in it, or whose power cap
          was lowered during it.
        - A waiver of a fault excuses only what its first run met, and a blank ``subject``
          is refused. Where a waiver stood for a repair, replace it with a repair
          record.
        - After a reboot, the fabric stage must read the NICs' links again before
          the node is accepted. No traffic is repeated.
        - After two GPUs had changed slots, the reports gave the serial of the healthy
          one for an earlier fault.
        - Changed GPU variables in ``/etc/environment`` or an ``env_script`` void
          the tests of speed, and changed ``acceptance_fabric_*`` variables those
          of the fabric.
        - Each node of a fabric job is watched, and ``fabric.node_errors`` keeps its
          faults and crashes through a reboot.
        - Missing memory or GPUs, an overheated idle GPU, a lost link, a failed RVS
          action and a node that was slow in the fabric count until they are explained.
          A node that had one of these and merely passed later now needs a repair
          record.
        - RCCL runs between nodes work under Open MPI 5, and with fully qualified
          names, ``docker0`` and unroutable rails.
        - RVS is found where its current packages install it, and amd-smi of ROCm
          6 is understood.
        - Replacing one GPU no longer clears another's reset at another time, or an
          xGMI link between two others.
        - Runs of Open MPI 4 that start side by side no longer race for one session
          folder, which left a test unknown.
        - Samples, CPER records or NIC counters that are lost in a fabric job leave
          the node without a pass until the traffic has run again.
        - The ``status`` and ``cancel`` playbooks fail when no host matches.
        - The job queue of a Dell BMC is read even if the BMC does not show or link
          its pending BIOS settings.
        - The kernel log checks count events instead of lines, know more faults, and
          survive a wrapped ring buffer.
        - The kernel remedy warns when nothing would load the blacklisted amdgpu,
          and the node is not rebooted into that.
        - The printed report left out repaired nodes, and could part the signature
          lines from the waivers and digests.
        - The report's list of serial numbers shifted the GPUs after an empty slot.
          It now has a column for each slot.
        - 'Vendor bundles also mask secrets that are spelt ``name: value``, ``name
          = value`` or as in a Python mapping, and encrypted private keys.'
        - '``acceptance_hosts`` in an inventory is honoured, or warned about if it
          has several values.'
      minor_changes:
        - A node's GPUs run ``lmm``, ``barrier`` and ``binomial`` at the same time.
          ``finance_bench`` returns ``concurrent_gpus``.
        - A role in another play prints only its own stages and hosts, and a wait
          prints only what changed.
        - A server that never had a fault keeps its passes under a new inventory name.
        - A step of a plan is reported once the rest after it is over, and a plan
          calls amd-smi about half as often.
        - An RDMA port whose link goes down during a load test fails that test.
        - Backend NICs with mixed firmware now fail, under ``nic.firmware``.
        - CPUs, DIMMs, drives, supplies and transceivers are parts in the ledger,
          so replacing one closes its fault.
        - Checks that another one blocks are folded under it, and an expired waiver
          is shown beside its failure.
        - Each failure in ``verdict.json`` has ``mended_by``. A node that has failed
          only in its image or settings gets the advice to run ``prepare`` or ``remediate``,
          and no longer a vendor bundle.
        - Each finding has an id, which a waiver or a repair can name. Both may also
          name a ``host``.
        - Each plan begins with a trial of its tools, of at most five minutes. ``acceptance_trial=false``
          leaves it out.
        - Each result names its parts by slot, address and serial, or lists its suspects.
        - Every GPU is sampled during each load. ``gpu.throttling`` and ``gpu.thermal``
          judge the samples, and the report plots them.
        - Every run writes ``metrics.prom``, or ``acceptance_metrics_file``, for node_exporter's
          textfile collector.
        - GPU checks judge retired pages, xGMI rate and width, and PCIe replays.
        - In ``report.html``, evidence opens at the line that decided a finding, also
          when the head node holds it and when the file is sent alone.
        - New checks ``nic.firmware``, ``nic.qos``, ``nic.routing``, ``fabric.mesh``
          and ``fabric.cabling``. The fabric stage writes ``cabling.csv``.
        - Stored output that was not understood is parsed again whenever it is judged,
          so an upgrade needs no new load.
        - The ``capture`` playbook records a node, masked, for a replay through ``acceptance_sysroot``.
        - The ``findings`` filter judges a module's result by a profile, and ``gpu_facts``
          returns the inventory as a fact.
        - The ``status`` playbook names the hottest GPU.
        - The action groups ``instinct.acceptance.node`` and ``instinct.acceptance.bmc``
          serve ``module_defaults``.
        - The check ``node.drift`` also names another CPU, DIMM, drive, supply, NIC
          or transceiver, and tells of a replaced or missing GPU once.
        - The checks ``host.dimms``, ``host.nvme``, ``host.power`` and ``host.event_log``
          judge them. Without their programs they are listed as not verified, unless
          ``required``.
        - The fabric stage makes a temporary ssh key where nodes do not trust each
          other. ``acceptance_fabric_job_key=false`` forbids that.
        - The fabric stage sets RCCL's interface and NIC variables, and perftest's
          dma-buf, queue pairs and traffic class.
        - The file ``results.csv`` gains the columns ``finding``, ``parts``, ``suspects``,
          ``blocked_by`` and ``expired_waiver``.
        - The finance kernels take fewer instructions. Stored results still count.
          A site that set ``baseline_ms`` needs a new baseline for new runs.
        - The inventory's subset ``hardware`` reads CPUs, DIMMs, NVMe drives, power
          supplies, EDAC and the BMC's event log, side by side with the GPUs.
        - The load modules return ``problem_codes``, and ``test_plan`` fails with
          ``error_code=no_such_job`` for a missing job.
        - The load modules return ``sensors``, and fail on a new uncorrected CPER
          record. Vendor bundles hold the records and their AFIDs.
        - The log folder of an AGFHC recipe that did not pass is fetched into the
          record and the vendor's bundle, up to 8 MiB.
        - The module ``gpu_inventory`` gains ``earlier_boot``.
        - The playbook ``signoff`` freezes the reports, criteria and evidence into
          one archive, which each party signs with an OpenSSH key.
        - The playbook ``signoff`` leaves a record in ``acceptance_dir``, and ``node.drift``
          compares a node with its latest sign-off.
        - The playbook ``verify`` checks such an archive and judges its evidence again,
          with no node or inventory.
        - The playbook and role ``prepare`` install the test tools that the profile
          and stages need, from packages, pinned sources or files named in ``acceptance_tool_sources``.
          ``accept`` looks in ``/opt/instinct-acceptance`` first, and the report says
          what each tool there was built from.
        - The profiles ``mi355x-server`` and ``mi350x-server`` require the checks
          of the whole server, its network and the order.
        - The report draws the RCCL curves of slow pairs, and its table of pairs gives
          the worst rail and the kind of memory.
        - The report draws training's speed, step times and losses. A node whose losses
          depart from those of its peers gets a warning.
        - The report works on a phone, by keyboard and in a dark theme. Its address
          holds the filter, the node and the open evidence.
        - The reports are written piece by piece, and the page lists 256 nodes until
          asked for more, so that one controller can report 10,000 nodes.
        - The reports include ``parts.csv``, the delivery as found, which can serve
          as the next order.
        - The reports tell each node's history, with its faults, both serials of each
          replaced part, repairs, waivers and re-tests.
        - The simulator has Docker and MaxText, with faults such as a NaN loss, a
          straggler and a fallback to TCP.
        - The simulator has sensors, a thermal model and CPER records, with faults
          for each.
        - The simulator has the fault ``no_tools``, stand-in package managers, and
          stand-in sources in the fleet's ``sources/``.
        - The simulator's journal keeps earlier boots.
        - The stage and role ``host`` run stressapptest, stress-ng and fio, as ``stress.memory``,
          ``stress.cpu`` and ``stress.nvme``.
        - The subset ``network`` of ``gpu_inventory`` lists the network cards and
          their transceivers, and ``nic_inventory`` returns each RoCE port's ``settings``.
        - The variable ``acceptance_order`` takes a packing list, and ``order.parts``
          holds the delivery to it.
        - Variables named ``acceptance_overrides_*``, ``_site_checks_*``, ``_waivers_*``
          and ``_repairs_*`` merge into the plain one.
        - With ``acceptance_in_service``, a run starts no load, takes busy GPUs for
          normal and updates for drift, and fails only for what has newly gone wrong.
        - With ``acceptance_training_image`` or ``acceptance_training_python``, the
          JAX training of edition 2026-07 runs as a watched step on each node and
          across the cluster. Without either it is attested, as before.
        - Work on a CPU, DIMM, drive or supply, or a repair of ``memory.total``, does
          not repeat the GPUs' tests.
        - '``--list-tasks`` and ``--list-tags`` show the stages, and a playbook that
          imports ``accept`` may use tags of its own.'
        - '``acceptance_exclude`` leaves a host or group out of every playbook and
          role, and out of the fleet.'
        - '``acceptance_repairs`` records a repair that changed no serial number.
          The next run tests the node again.'
        - '``acceptance_site_tests`` runs a site''s own commands as watched steps,
          each with a deadline, a pattern that must appear, and figures with limits.'
        - '``rccl_perf`` returns its headline figure as ``busbw_gbps``.'
        - '``remediate.yml`` leaves out, and names, a host with no AMD GPU while others
          in the run have one.'
        - '``schemas/`` has JSON Schemas for ``verdict.json``, records and profiles.'
        - '``tools.installed`` warns of each missing program that a later stage needs.'
        - '``verdict.json`` has ``findings``, ``parts``, ``repairs`` and ``excluded``.'
        - fabric - up to 256 perftest runs go on at once where they share no link,
          by LLDP, or are held to no limit. The RDMA soak of 256 nodes takes two hours
          in place of four. Other runs stay at 64 at once.
        - gpu_inventory - amd-smi's commands run side by side, after ``amd-smi list``.
        - test_plan - a node is polled more often around the expected end of its job,
          down to every 10 s, so that the next stage does not wait for ``acceptance_poll_seconds``.
      release_summary: Accepts whole servers and orders, keeps every finding in a
        ledger until something on record closes it, installs the test tools, signs
        the result, and checks nodes in service. Records of 1.0.0 open unchanged.
      security_fixes:
        - Passwords and tokens on the kernel's command line are masked on the node,
          in facts, log lines and tools' output.
    fragments:
      - amd-smi-side-by-side.yml
      - finance.yml
      - host-load-and-order.yml
      - host-parts.yml
      - in-service.yml
      - ledger.yml
      - less-waiting.yml
      - metrics.yml
      - modules-and-roles.yml
      - mpi-session-folder.yml
      - network.yml
      - peers-and-luck.yml
      - prepare.yml
      - real-systems.yml
      - report-page.yml
      - rests.yml
      - safe-remedies.yml
      - sensors.yml
      - signoff.yml
      - site-tests.yml
      - story.yml
      - summary.yml
      - training.yml
      - watch.yml
    modules:
      - description: Keep a note on the node that a remedy has changed its BIOS
        name: bios_note
        namespace: ''
      - description: Seal the run and write the reports
        name: close_run
        namespace: ''
      - description: Count the AMD GPUs on the PCI bus
        name: count_gpus
        namespace: ''
      - description: Keep or fetch a node's copies of the evidence against it
        name: evidence_copy
        namespace: ''
      - description: Run a task of release 1.0 by its old name
        name: former_step
        namespace: ''
      - description: Gather facts about a server's AMD GPUs and the host around them
        name: gpu_facts
        namespace: ''
      - description: Make, authorize or remove the ssh key of one fabric job
        name: job_key
        namespace: ''
      - description: Judge the stored evidence again and write the reports
        name: judge_records
        namespace: ''
      - description: Record a reading of the node and its finished jobs, masked, for
          a replay
        name: node_capture
        namespace: ''
      - description: Pass or fail the node
        name: node_verdict
        namespace: ''
      - description: Validate every host's settings and open a run
        name: open_run
        namespace: ''
      - description: Find what the profile asks of each remedy
        name: remedy_plan
        namespace: ''
      - description: Fail unless the remedies are in effect
        name: remedy_verify
        namespace: ''
      - description: Find the hosts that a playbook works on, and fail if there is
          none
        name: require_hosts
        namespace: ''
      - description: Freeze the record into a signed archive, or verify one
        name: sign_off
        namespace: ''
      - description: Print what has changed in the nodes' tests
        name: test_progress
        namespace: ''
      - description: Do a node's part in installing the test tools
        name: tool_install
        namespace: ''
      - description: Work out which test tools a node needs, and who builds them
        name: tool_plan
        namespace: ''
    release_date: '2026-12-31'
