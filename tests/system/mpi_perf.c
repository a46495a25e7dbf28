/* A real MPI program that stands in for rccl-tests. Its sums cross the network; its bandwidths are made up.
 * Each rank leaves its environment in /var/tmp/ranks. A node with /sim/hang never starts, and one with /sim/slow
 * slows down runs of several processes. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifndef WITHOUT_MPI
#include <mpi.h>
#endif

extern char **environ;

static double bytes(const char *text) {
    char *unit;
    double number = strtod(text, &unit);
    return number * (*unit == 'G' ? 1 << 30 : *unit == 'M' ? 1 << 20 : *unit == 'K' ? 1 << 10 : 1);
}

int main(int argc, char **argv) {
    double first = 8, last = 8;
    int gpus = 1, rank = 0, processes = 1, flag;
    while ((flag = getopt(argc, argv, "b:e:f:g:")) != -1) {
        if (flag == '?') return puts("USAGE: all_reduce_perf") < 0;
        if (flag == 'b') first = bytes(optarg);
        if (flag == 'e') last = bytes(optarg);
        if (flag == 'g') gpus = atoi(optarg);
    }
    if (!access("/sim/hang", F_OK)) {
        signal(SIGTERM, SIG_IGN);
        for (;;) pause();
    }
    static char hosts[256][64];
    char host[64], path[64];
    gethostname(host, sizeof host);
    strcpy(hosts[0], host);
    int own[2] = {1, !access("/sim/slow", F_OK)}, sums[2] = {own[0], own[1]};
#ifndef WITHOUT_MPI
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &processes);
    MPI_Gather(host, sizeof host, MPI_CHAR, hosts, sizeof host, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Allreduce(own, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
#endif
    snprintf(path, sizeof path, "/var/tmp/ranks/%d", getpid());
    FILE *record = fopen(path, "w");
    for (char **variable = environ; record && *variable; variable++) fprintf(record, "%s\n", *variable);
    if (rank) return 0;

    int ranks = processes * gpus, wrong = sums[0] != processes;
    for (int each = 0; each < ranks; each++)
        printf("#  Rank %d Group 0 Pid 1 on %s device %d [0000:%02x:00]\n", each, hosts[each / gpus], each % 8, each);
    puts("#  out-of-place  in-place");
    puts("#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong");
    for (double size = first; size <= last; size *= 2) {
        double busbw = (sums[1] && processes > 1 ? 200 : 380) * size / (size + 8e6), algbw = busbw * ranks / (2 * ranks - 1.999);
        printf("%.0f %.0f float sum -1", size, size / 4);
        for (int half = 0; half < 2; half++) printf("  %.2f %.2f %.2f %d", size / algbw / 1e3, algbw, busbw, wrong);
        puts("");
    }
    printf("# Out of bounds values : %d %s\n", wrong, wrong ? "FAILED" : "OK");
    return wrong;
}
