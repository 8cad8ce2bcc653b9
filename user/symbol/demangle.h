/* Symbols as a programmer would write them. */
#pragma once

/*
 * Demangles C++ and Rust (legacy and v0), and drops the suffixes of a compiler's clones, such as
 * ".isra.0" and ".cold". Anything else comes back as it is. The caller frees the result.
 */
char *demangle(const char *symbol);
