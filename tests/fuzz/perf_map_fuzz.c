#include "jit_files.h"
#include "runtime/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_jit_file(perf_map_search, data, size);
}
