/* image/vectors.h - for the few loops that most of the time of loading goes to. */
#pragma once

/* Compiles a function twice, and lets the loader choose. Both give the same bits. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDE_VECTORS
#endif
