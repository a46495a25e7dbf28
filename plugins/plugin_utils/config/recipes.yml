# How `prepare` gets each program. docs/prepare.md says what of this has really been run.
#
# A tool's `build` and `self_test` are bash, which stops at the first error. They get these variables:
#   HOME_OF_TOOL  where the tool will be called from       STAGE       where the build puts it, and the self-test finds it
#   ROCM_PATH     ROCm's own folder                        GPU_TARGET  such as gfx950
#   MPI_HOME      Open MPI's prefix, or empty for no MPI   JOBS        how many compilers may run at once
# A self-test must pass without the GPU driver, which a fresh node has yet to load.
tools:
  # MPI only starts the ranks and carries their first messages, over TCP. So it needs neither UCX nor ROCm.
  openmpi:
    programs: [mpirun]
    version: 5.0.10
    source:
      url: https://download.open-mpi.org/release/open-mpi/v5.0/openmpi-5.0.10.tar.gz
      sha256: 5692cc80554a7117c99eaa725d35100edd8bbf73423a5e265ff867979192df7d
    across_nodes: true
    builds_with: [gcc, g++, make, perl, bzip2]
    build: |
      ./configure --prefix="$HOME_OF_TOOL" --libdir="$HOME_OF_TOOL/lib" --enable-prte-prefix-by-default \
        --with-hwloc=internal --with-libevent=internal --with-pmix=internal --with-prrte=internal \
        --without-ucx --without-ucc --without-ofi --without-hcoll --without-munge \
        --disable-libxml2 --disable-libudev --disable-pci --disable-rsmi \
        --disable-mpi-fortran --disable-oshmem --disable-io-romio --disable-sphinx
      make -j "$JOBS"
      make install DESTDIR="$PWD/installed"
      cp -a "installed$HOME_OF_TOOL/." "$STAGE"
    self_test: |
      OPAL_PREFIX=$STAGE mpirun --version | grep 'Open MPI'

  rccl-tests:
    programs:
      - all_reduce_perf
      - all_gather_perf
      - alltoall_perf
      - alltoallv_perf
      - broadcast_perf
      - gather_perf
      - reduce_perf
      - reduce_scatter_perf
      - scatter_perf
      - sendrecv_perf
    version: ""  # It has no releases. Later work is in ROCm/rocm-systems.
    source:
      git: https://github.com/ROCm/rccl-tests.git
      commit: 40b1b17901370a7880d4a56854b5361c89f8d324
    across_nodes: true
    uses_mpi: true
    builds_with: [g++, make, perl]
    # The run path is what lets a rank find its libraries over ssh, where no profile is read.
    build: |
      make -j "$JOBS" ROCM_PATH="$ROCM_PATH" GPU_TARGETS="$GPU_TARGET" ${MPI_HOME:+MPI=1 "MPI_HOME=$MPI_HOME"} \
        HIPCC="$ROCM_PATH/llvm/bin/amdclang++ -Wl,-rpath,${MPI_HOME:+$MPI_HOME/lib:}$ROCM_PATH/lib"
      cp build/*_perf "$STAGE/bin"
    self_test: |
      all_reduce_perf --help | grep USAGE
    # Of a copy that is not ours.
    serves_if: |
      [ -z "$MPI_HOME" ] || ! libraries=$(ldd "$PROGRAM") || grep libmpi <<<"$libraries"

  perftest:
    programs: [ib_write_bw, ib_send_bw, ib_write_lat, ib_send_lat, ib_read_lat]
    version: 26.04.17
    source:
      git: https://github.com/linux-rdma/perftest.git
      commit: 720b61082454e189b1f21835ec175536a944afc3
    across_nodes: true
    uses_verbs: true
    builds_with: [gcc, g++, make, autoconf, automake, libtoolize, verbs.h, rdma_cma.h, umad.h, pci.h]
    runs_with: [libibverbs, librdmacm, libibumad, libpci, libnuma]
    build: |
      ./autogen.sh
      ./configure --prefix="$HOME_OF_TOOL" --enable-rocm --with-rocm="$ROCM_PATH" --enable-rocm-dmabuf
      make -j "$JOBS"
      cp ib_*_bw ib_*_lat "$STAGE/bin"
    self_test: |
      ib_write_bw --help | grep -e --use_rocm
    serves_if: |
      "$PROGRAM" --help | grep -e --use_rocm

  # It asks for the GPUs before it prints anything, so its only self-test is that its libraries are found.
  transferbench:
    programs: [TransferBench]
    version: 1.67.00
    source:
      git: https://github.com/ROCm/TransferBench.git
      commit: 2bc42cd82f239f64168f492794ce0aab770589a4
    builds_with: [g++, make, numa.h]
    runs_with: [libnuma]
    build: |
      LDFLAGS="-Wl,-rpath,$ROCM_PATH/lib" make ROCM_PATH="$ROCM_PATH" GPU_TARGETS="$GPU_TARGET" \
        DISABLE_NIC_EXEC=1 DISABLE_MPI_COMM=1
      cp TransferBench "$STAGE/bin"

  babelstream:
    programs: [hip-stream]
    version: "5.0"
    source:
      git: https://github.com/UoB-HPC/BabelStream.git
      commit: f6ae48de899408cf50c24079417dc71a03dbb5a8
    builds_with: [gcc, g++, make, cmake]
    build: |
      cmake -S . -B build -DMODEL=hip -DCMAKE_CXX_COMPILER="$ROCM_PATH/bin/hipcc" -DRELEASE_FLAGS=-O3 \
        -DCXX_EXTRA_FLAGS="--offload-arch=$GPU_TARGET" -DCXX_EXTRA_LINK_FLAGS="-Wl,-rpath,$ROCM_PATH/lib"
      cmake --build build
      cp build/hip-stream "$STAGE/bin"
    self_test: |
      hip-stream --help | grep Usage

  # AMD's installer chooses the folder, and runs on every node.
  agfhc:
    programs: [agfhc]
    installs_to: /opt/amd/agfhc
    runs_with: [rvs]
    build: |
      ./install --rocm-tar
    self_test: |
      agfhc -v | grep 'agfhc version'

# By the program, header or library that shows a package to be there already. `name` holds where no family has its own.
# `checks` are those that read the program's output at rest. What a load test starts is known from the test itself.
packages:
  rvs: {name: rocm-validation-suite, is_tool: true}
  rocblas-bench: {name: rocblas-clients, is_tool: true}
  stressapptest: {}
  stress-ng: {}
  fio: {}
  lspci: {name: pciutils, checks: [gpu.count, gpu.pcie_link]}
  dmidecode: {checks: [host.dimms, order.parts]}
  nvme: {name: nvme-cli, checks: [host.nvme]}
  ipmitool: {checks: [host.power, host.event_log]}
  lldpcli: {name: lldpd, checks: [fabric.cabling], service: lldpd}
  ethtool: {checks: [nic.counters]}
  rdma: {name: iproute2, dnf: iproute, checks: [nic.ports, nic.counters, nic.routing]}
  ping: {name: iputils, apt: iputils-ping, checks: [fabric.mesh]}
  ibv_devinfo: {name: libibverbs-utils, apt: ibverbs-utils, checks: [nic.verbs]}
  git: {name: git-core, apt: git}
  gcc: {}
  g++: {name: gcc-c++, apt: g++}
  make: {}
  cmake: {}
  perl: {}
  bzip2: {}
  autoconf: {}
  automake: {}
  libtoolize: {name: libtool}
  verbs.h: {header: infiniband/verbs.h, name: rdma-core-devel, apt: libibverbs-dev}
  rdma_cma.h: {header: rdma/rdma_cma.h, name: rdma-core-devel, apt: librdmacm-dev}
  umad.h: {header: infiniband/umad.h, name: rdma-core-devel, apt: libibumad-dev}
  pci.h: {header: pci/pci.h, name: pciutils-devel, apt: libpci-dev}
  numa.h: {header: numa.h, apt: libnuma-dev, dnf: numactl-devel, zypper: libnuma-devel}
  libibverbs: {library: libibverbs.so.1, apt: ibverbs-providers, dnf: libibverbs, zypper: libibverbs1}
  librdmacm: {library: librdmacm.so.1, name: librdmacm1, dnf: librdmacm}
  libibumad: {library: libibumad.so.3, name: libibumad3, dnf: libibumad}
  libpci: {library: libpci.so.3, name: libpci3, dnf: pciutils-libs}
  libnuma: {library: libnuma.so.1, name: libnuma1, dnf: numactl-libs}
