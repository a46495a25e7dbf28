/* The three calls of AMD SMI that the benchmark makes. It knows one GPU, whose counter gains 2,000,000 a reading. */
#include <stdint.h>

typedef union {
  struct {
    uint64_t function : 3, device : 5, bus : 8, domain : 48;
  };
} address_t;

static int started;

int amdsmi_init(uint64_t flags) { return !(started = flags == 2); }

int amdsmi_get_processor_handle_from_bdf(address_t address, void **handle) {
  *handle = &started;
  return !(started && address.domain == 1 && address.bus == 0xe5 && address.device == 2 && address.function == 3);
}

int amdsmi_get_energy_count(void *handle, uint64_t *count, float *microjoules, uint64_t *timestamp) {
  static uint64_t counter = 123456789012;
  *count = counter += 2000000;
  *microjoules = 15.25f;
  *timestamp = 0;
  return handle != &started;
}
