# Threads that share jobs of a few microseconds, which is less than it takes to wake one.
#
# A job has one part for each thread. A thread takes its own part, whose data is in its cache, and
# then any that has not been started, so a thread that is absent or descheduled delays nobody.

from libc.stdint cimport int64_t

cdef extern from "atomic.h" nogil:
    int64_t load_atomic(int64_t* address)
    void add_atomic(int64_t* address, int64_t value)
    bint replace_atomic(int64_t* address, int64_t old, int64_t value)
    void pause_cpu()
    void yield_thread()

cdef enum:
    MAX_TEAM_SIZE = 64
    SPINS_BEFORE_YIELD = 1000
    MAX_IDLE_SPINS = 10000  # some milliseconds

ctypedef void (*JobFunction)(void* context, int part) noexcept nogil

cdef struct Counter:
    int64_t value
    int64_t[15] padding  # against false sharing

# Zeroed memory with a `size` is a valid team.
cdef struct ThreadTeam:
    Counter started_jobs
    Counter finished_parts
    Counter[MAX_TEAM_SIZE] claimed_jobs  # by part
    int64_t is_released
    JobFunction function
    void* context
    int size


cdef inline void run_job(ThreadTeam* team, JobFunction function, void* context) noexcept nogil:
    """Call `function` for every part, and wait for all. Only one thread may call this."""
    if team.size == 1:
        function(context, 0)
        return
    cdef int64_t job = team.started_jobs.value + 1, spin_count = 0
    team.function, team.context = function, context
    add_atomic(&team.started_jobs.value, 1)
    _run_parts(team, 0, job)
    while load_atomic(&team.finished_parts.value) < job * team.size:
        spin_count += 1
        _wait_briefly(spin_count)


cdef inline void serve_jobs(ThreadTeam* team, int thread_index) noexcept nogil:
    """Take part in jobs, until there is none for a while or the team is released."""
    cdef int64_t job, last_job = -1, spin_count = 0
    while spin_count < MAX_IDLE_SPINS and not load_atomic(&team.is_released):
        job = load_atomic(&team.started_jobs.value)
        if job == last_job:
            spin_count += 1
            _wait_briefly(spin_count)
        else:
            _run_parts(team, thread_index, job)
            last_job, spin_count = job, 0


cdef inline void release_team(ThreadTeam* team) noexcept nogil:
    add_atomic(&team.is_released, 1)


cdef inline void _run_parts(ThreadTeam* team, int thread_index, int64_t job) noexcept nogil:
    cdef int i, part
    cdef int64_t* claimed_job
    for i in range(team.size):
        part = (thread_index + i) % team.size
        claimed_job = &team.claimed_jobs[part].value
        if load_atomic(claimed_job) < job and replace_atomic(claimed_job, job - 1, job):
            team.function(team.context, part)
            add_atomic(&team.finished_parts.value, 1)


cdef inline void _wait_briefly(int64_t spin_count) noexcept nogil:
    if spin_count < SPINS_BEFORE_YIELD:
        pause_cpu()
    else:
        yield_thread()
