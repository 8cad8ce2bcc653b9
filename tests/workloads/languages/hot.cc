// Spends its time in Mixer<unsigned>::hot, which is reached through a std::function.
#include <chrono>
#include <functional>
#include <map>
#include <regex>
#include <string>

namespace demo
{
volatile unsigned sink;

inline __attribute__((always_inline)) unsigned step(unsigned value)
{
	for (int i = 0; i < 1000; i++) {
		value = value * 1664525 + 1013904223;
		asm volatile("" : "+r"(value));
	}
	return value;
}

template <typename T> struct Mixer {
	__attribute__((noinline)) static void hot(int rounds)
	{
		for (int i = 0; i < rounds; i++)
			sink = step(sink);
	}
};

__attribute__((noinline)) void run(const std::function<void(int)> &work)
{
	auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(400);

	while (std::chrono::steady_clock::now() < end)
		work(1000);
}

#ifdef WITH_REGEX
// Brings in a great deal of inlined template code.
bool matches(const std::map<std::string, std::string> &patterns, const std::string &text)
{
	return std::regex_search(text, std::regex(patterns.at(text)));
}
#endif
} // namespace demo

int main()
{
	demo::run(demo::Mixer<unsigned>::hot);
	return 0;
}
