// The number of CPUs that the process may use, on Linux: those of its affinity
// mask, but no more than the quota of its cgroup, or of any above it, pays for.

#include "Linux.h"
#include "Runtime.h"

int sched_getaffinity(int process, size_t bytes, void *mask);

// Cuts the text up to a separator off `*text`, and returns it.
static char *take_field(char **text, char separator) {
  char *field = *text;
  while (**text && **text != separator)
    ++*text;
  if (**text)
    *(*text)++ = 0;
  return field;
}

// What follows the prefix, or NULL if the text does not start with it.
static const char *after_prefix(const char *text, const char *prefix) {
  while (*prefix)
    if (*text++ != *prefix++)
      return NULL;
  return text;
}

// The list has commas between its words.
static bool has_word(char *list, const char *word) {
  while (*list) {
    const char *rest = after_prefix(take_field(&list, ','), word);
    if (rest && !*rest)
      return true;
  }
  return false;
}

// Writes the text at a position of the path, and returns where it ends.
static size_t put_at(char path[MAX_PATH], size_t at, const char *text) {
  while (*text && at < MAX_PATH - 1)
    path[at++] = *text++;
  path[at] = 0;
  return at;
}

// A path in mountinfo has a space as \040.
static char *unescape(char *path) {
  char *to = path;
  for (const char *at = path; *at; ++to) {
    bool is_escape = at[0] == '\\' && at[1] && at[2] && at[3];
    *to = is_escape ? (char)((at[1] & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7))
                    : *at;
    at += is_escape ? 4 : 1;
  }
  *to = 0;
  return path;
}

typedef struct cgroup {
  bool is_v1;
  // At first within its hierarchy, and then in the file system.
  char path[MAX_PATH];
  size_t mount_length, length;
} cgroup;

// A line of /proc/self/cgroup is "id:controllers:path", and that of version 2
// has no controllers. Where both versions are mounted, the first has the quota.
static bool note_membership(char *line, void *user) {
  cgroup *group = user;
  take_field(&line, ':');
  char *controllers = take_field(&line, ':');
  bool is_v2 = !*controllers;
  group->is_v1 = has_word(controllers, "cpu");
  if (group->is_v1 || is_v2)
    put_at(group->path, 0, line);
  return group->is_v1;
}

// A line of /proc/self/mountinfo is "id parent device root point ... - type
// source options". In a container the root is often the container's own group.
static bool note_mount(char *line, void *user) {
  cgroup *group = user;
  for (int i = 0; i < 3; ++i)
    take_field(&line, ' ');
  const char *root = unescape(take_field(&line, ' ')),
             *point = unescape(take_field(&line, ' '));
  while (*line && !has_word(take_field(&line, ' '), "-"))
    ;
  if (!has_word(take_field(&line, ' '), group->is_v1 ? "cgroup" : "cgroup2"))
    return false;
  take_field(&line, ' ');
  const char *below = after_prefix(group->path, root[0] && root[1] ? root : "");
  if ((group->is_v1 && !has_word(line, "cpu")) || !below ||
      (*below && *below != '/'))
    return false;
  char whole[MAX_PATH];
  group->mount_length = put_at(whole, 0, point);
  put_at(whole, group->mount_length, below);
  group->length = put_at(group->path, 0, whole);
  return true;
}

// Reads two numbers. One that is absent, "max" or -1 gives zero.
static bool note_numbers(char *line, void *user) {
  for (int i = 0; i < 2; ++i) {
    uint64_t *number = (uint64_t *)user + i;
    for (const char *at = take_field(&line, ' '); *at >= '0' && *at <= '9';
         ++at)
      *number = 10 * *number + (*at - '0');
  }
  return true;
}

static void read_numbers(cgroup *group, const char *name, char line[MAX_PATH],
                         uint64_t numbers[2]) {
  put_at(group->path, group->length, name);
  find_line(group->path, line, note_numbers, numbers);
}

// A quota is so much time in each period, and is rounded up to whole CPUs.
static uint64_t within_quotas(uint64_t count) {
  cgroup group = {0};
  char line[MAX_PATH];
  find_line("/proc/self/cgroup", line, note_membership, &group);
  if (!find_line("/proc/self/mountinfo", line, note_mount, &group))
    return count;
  while (true) {
    uint64_t numbers[3] = {0};
    read_numbers(&group, group.is_v1 ? "/cpu.cfs_quota_us" : "/cpu.max", line,
                 numbers);
    if (group.is_v1)
      read_numbers(&group, "/cpu.cfs_period_us", line, numbers + 1);
    uint64_t quota = numbers[0], period = numbers[1];
    if (quota > 0 && quota < count * period)
      count = (quota + period - 1) / period;
    if (group.length <= group.mount_length)
      return count;
    while (group.path[--group.length] != '/')
      ;
  }
}

int32_t system_cpu_count(void) {
  enum { MOST_CPUS_OF_LINUX = 8192 };
  uint64_t mask[MOST_CPUS_OF_LINUX / 64], count = 0;
  if (sched_getaffinity(0, sizeof mask, mask) != 0)
    return 1;
  for (size_t i = 0; i < sizeof mask / sizeof *mask; ++i)
    count += __builtin_popcountll(mask[i]);
  count = count > 1 ? within_quotas(count) : 1;
  return count < MAX_THREADS ? (int32_t)count : MAX_THREADS;
}
