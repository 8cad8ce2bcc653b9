// A second or two of deep recursion for the compiler that is given it.
#include <regex>
#include <string>

bool is_address(const std::string &text)
{
	return std::regex_match(text, std::regex("[a-z]+@[a-z]+\\.(com|org)"));
}
