/* The Makefile reads this too, for the package and the manual. */
#pragma once

#define HYBTRACE_VERSION "0.1.0"
