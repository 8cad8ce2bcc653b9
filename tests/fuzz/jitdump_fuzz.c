#include "jit_files.h"
#include "runtime/jitdump.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_jit_file(jitdump_search, data, size);
}
