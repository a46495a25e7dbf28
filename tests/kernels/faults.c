/* Preloaded into the CPU build of the finance benchmark to act as faulty hardware, with the program unchanged.
 *
 * The monotonic clock is replaced, so that no test depends on this machine's speed: a call takes 1 ms.
 *   CALL_MS="1 2 4"                 call times to cycle through, the cold call first
 *   SLOW="ADDRESS FACTOR"           that GPU's calls take longer
 *   FLIP="ADDRESS BYTES NTH BIT"    flips a bit in the NTH transfer of BYTES bytes in a process; NTH 0 means all
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double call_ms[64] = {1}, slowness = 1;
static long call_count = 1, flip_bytes = -1, flip_nth, flip_bit, is_benchmark;

static const char *for_gpu(const char *variable, const char *gpu) {
  const char *value = getenv(variable);
  return value && strncmp(value, gpu, strlen(gpu)) == 0 ? value + strlen(gpu) : "";
}

__attribute__((constructor)) static void configure(int count, char **words) {
  for (int at = 0; at + 1 < count; ++at) {
    if (strcmp(words[at], "--gpu")) continue;
    is_benchmark = 1;
    sscanf(for_gpu("SLOW", words[at + 1]), "%lf", &slowness);
    sscanf(for_gpu("FLIP", words[at + 1]), "%ld %ld %ld", &flip_bytes, &flip_nth, &flip_bit);
  }
  char *times = getenv("CALL_MS");
  if (!times) return;
  for (call_count = 0; *times && call_count < 64;) call_ms[call_count++] = strtod(times, &times);
}

/* A call is what lies between two readings of the CPU clock, and its time passes at the second reading inside. */
int clock_gettime(clockid_t clock, struct timespec *now) {
  static long long nanoseconds, calls, cpu_readings, readings_in_call;
  if (clock == CLOCK_PROCESS_CPUTIME_ID) ++cpu_readings, readings_in_call = 0;
  if (!is_benchmark || clock != CLOCK_MONOTONIC) return syscall(SYS_clock_gettime, clock, now);
  if (cpu_readings % 2 && ++readings_in_call == 2) nanoseconds += call_ms[calls++ % call_count] * slowness * 1e6 + 0.5;
  *now = (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
  return 0;
}

void *memcpy(void *target, const void *source, size_t bytes) {
  static long transfers;
  memmove(target, source, bytes);
  if ((long)bytes == flip_bytes && (++transfers == flip_nth || !flip_nth)) {
    ((unsigned char *)target)[flip_bit / 8] ^= 1 << flip_bit % 8;
  }
  return target;
}
