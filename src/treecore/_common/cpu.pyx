"""Which instruction sets this CPU and operating system can run."""

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define has_avx2() __builtin_cpu_supports("avx2")
    #define has_avx512() (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") \\
        && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
    #elif defined(_M_X64)
    #include <windows.h>
    #define has_avx2() IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE)
    #define has_avx512() IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE)
    #else
    #define has_avx2() 0
    #define has_avx512() 0
    #endif
    """
    bint has_avx2()
    bint has_avx512()


def get_supported_instruction_sets():
    """The usable instruction sets, slowest first."""
    return ["portable"] + ["avx2"] * bool(has_avx2()) + ["avx512"] * bool(has_avx512())
