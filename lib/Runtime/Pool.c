// A thread pool for jobs that come microseconds apart.
//
// Each worker watches a mailbox of its own: it spins for a moment after a job,
// and then sleeps, so an idle pool uses no CPU. The caller offers one job to
// each worker, does the first itself, and takes back any offer that is still
// unclaimed, so it never waits for a thread to wake up. That is also how a
// forked child gets through its first job, after which it finds that the
// workers are gone, and starts its own.

#include "Pool.h"

#include "Ownership.h"
#include "Processor.h"
#include "System.h"

enum { IDLE, ASLEEP, OFFERED, WORKING, DISMISSED };
enum { SPIN_NANOSECONDS = 300000, SPINS_PER_LOOK = 64 };

typedef struct worker {
  _Alignas(CACHE_LINE) _Atomic uint32_t mailbox;
  int32_t index;
  thread_id id;
  void (*job)(void *argument, int32_t i);
  void *argument;
  system_thread thread;
} worker;

typedef struct pool {
  onnxc_executor executor; // First, so that it points to the pool.
  _Atomic thread_id owner;
  int32_t started;  // The workers that have a thread.
  worker workers[]; // The caller is thread 0, and workers[i] thread i + 1.
} pool;

static bool change(worker *worker, uint32_t from, uint32_t to) {
  return atomic_compare_exchange_strong(&worker->mailbox, &from, to);
}

// Spins while the mailbox holds `state`. False if it still does after a while.
static bool spin_while(worker *worker, uint32_t state) {
  for (uint64_t deadline = 0;;) {
    for (int i = 0; i < SPINS_PER_LOOK; ++i) {
      if (atomic_load(&worker->mailbox) != state)
        return true;
      relax();
    }
    uint64_t now = system_nanoseconds();
    if (deadline == 0)
      deadline = now + SPIN_NANOSECONDS;
    else if (now > deadline)
      return false;
  }
}

static void *serve(void *argument) {
  worker *self = argument;
  while (atomic_load(&self->mailbox) != DISMISSED) {
    if (change(self, OFFERED, WORKING)) {
      self->job(self->argument, self->index);
      atomic_store(&self->mailbox, IDLE);
    } else if (!spin_while(self, IDLE) && change(self, IDLE, ASLEEP)) {
      while (atomic_load(&self->mailbox) == ASLEEP)
        system_wait(&self->thread, &self->mailbox, ASLEEP);
    }
  }
  return NULL;
}

static void post(worker *worker, uint32_t state) {
  if (atomic_exchange(&worker->mailbox, state) == ASLEEP)
    system_wake(&worker->thread, &worker->mailbox);
}

// False if the system refuses a thread. The pool then has those before it.
static bool start_workers(pool *self) {
  for (self->started = 0; self->started < self->executor.threads - 1;
       ++self->started) {
    worker *next = &self->workers[self->started];
    atomic_init(&next->mailbox, IDLE);
    next->index = self->started + 1;
    next->id = system_start_thread(&next->thread, serve, next);
    if (!next->id)
      return false;
  }
  return true;
}

static bool has_lost_workers(const pool *self) {
  return self->started > 0 && !system_has_thread(self->workers[0].id);
}

static void parallel_for(onnxc_executor *executor, void (*job)(void *, int32_t),
                         void *argument, int32_t count) {
  pool *self = (pool *)executor;
  bool mine = claim_ownership(&self->owner) != REFUSED, is_late = false;
  int32_t helpers = !mine                   ? 0
                    : count > self->started ? self->started
                                            : count - 1;
  for (int32_t i = 0; i < helpers; ++i) {
    self->workers[i].job = job;
    self->workers[i].argument = argument;
    post(&self->workers[i], OFFERED);
  }
  for (int32_t i = 0; i < count; ++i)
    if (i == 0 || i > helpers || change(&self->workers[i - 1], OFFERED, IDLE)) {
      is_late |= i == 1 && helpers > 0;
      job(argument, i);
    }
  for (int32_t i = 0; i < helpers; ++i)
    while (!spin_while(&self->workers[i], WORKING))
      system_yield();
  if (is_late && has_lost_workers(self))
    start_workers(self);
  if (mine)
    release_ownership(&self->owner);
}

size_t pool_bytes(int32_t threads) {
  return sizeof(pool) + (threads - 1) * sizeof(worker);
}

onnxc_executor *start_pool(void *memory, int32_t threads) {
  pool *self = memory;
  self->executor =
      (onnxc_executor){.parallel_for = parallel_for, .threads = threads};
  atomic_init(&self->owner, 0);
  if (start_workers(self))
    return &self->executor;
  stop_pool(&self->executor);
  return NULL;
}

void stop_pool(onnxc_executor *executor) {
  pool *self = (pool *)executor;
  if (has_lost_workers(self))
    return;
  for (int32_t i = 0; i < self->started; ++i)
    post(&self->workers[i], DISMISSED);
  for (int32_t i = 0; i < self->started; ++i)
    system_join_thread(&self->workers[i].thread);
}
