/* Atomic operations on int64s, and the hints of a thread that waits by spinning. */
#include <stdint.h>

#ifdef _MSC_VER
#include <windows.h>
#define load_atomic(address) InterlockedOr64(address, 0)
#define add_atomic(address, value) InterlockedExchangeAdd64(address, value)
#define replace_atomic(address, old, value) (InterlockedCompareExchange64(address, value, old) == (old))
#define pause_cpu() YieldProcessor()
#define yield_thread() SwitchToThread()
#else
#include <sched.h>
#define load_atomic(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define add_atomic(address, value) __sync_fetch_and_add(address, value)
#define replace_atomic(address, old, value) __sync_bool_compare_and_swap(address, old, value)
#define yield_thread() sched_yield()
#ifdef __SSE2__
#define pause_cpu() __builtin_ia32_pause()
#else
#define pause_cpu() ((void)0)
#endif
#endif
