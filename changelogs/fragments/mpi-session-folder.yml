bugfixes:
  - Runs of Open MPI 4 that start side by side no longer race for one session folder, which left a test unknown.
