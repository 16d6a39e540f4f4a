// Files on Windows, whose own paths are UTF-16.

#include "Support.h"
#include "Windows.h"

typedef struct file_position { // OVERLAPPED
  uintptr_t internal[2];
  uint64_t offset;
  HANDLE event;
} file_position;

typedef struct file_times { // FILE_BASIC_INFO
  uint64_t created, read, written, changed;
  DWORD attributes;
} file_times;

KERNEL32 HANDLE CreateFileMappingW(HANDLE file, void *security,
                                   DWORD protection, DWORD size_high,
                                   DWORD size_low, const WCHAR *name);
KERNEL32 HANDLE CreateFileW(const WCHAR *path, DWORD access, DWORD sharing,
                            void *security, DWORD disposition, DWORD flags,
                            HANDLE pattern);
KERNEL32 BOOL GetFileInformationByHandleEx(HANDLE file, int kind, void *answer,
                                           DWORD bytes);
KERNEL32 BOOL GetFileSizeEx(HANDLE file, uint64_t *bytes);
KERNEL32 DWORD GetFinalPathNameByHandleW(HANDLE file, WCHAR *path,
                                         DWORD capacity, DWORD flags);
KERNEL32 DWORD GetFullPathNameW(const WCHAR *path, DWORD capacity, WCHAR *full,
                                WCHAR **last_part);
KERNEL32 DWORD GetModuleFileNameW(HANDLE module, WCHAR *path, DWORD capacity);
KERNEL32 BOOL GetModuleHandleExW(DWORD flags, const void *address,
                                 HANDLE *module);
KERNEL32 void GetSystemTimeAsFileTime(uint64_t *time);
KERNEL32 void *MapViewOfFile(HANDLE mapping, DWORD access, DWORD offset_high,
                             DWORD offset_low, size_t bytes);
KERNEL32 int MultiByteToWideChar(DWORD code_page, DWORD flags, const char *from,
                                 int length, WCHAR *to, int capacity);
KERNEL32 BOOL ReadFile(HANDLE file, void *to, DWORD bytes, DWORD *count,
                       file_position *position);
KERNEL32 BOOL UnmapViewOfFile(const void *memory);
KERNEL32 int WideCharToMultiByte(DWORD code_page, DWORD flags,
                                 const WCHAR *from, int length, char *to,
                                 int capacity, const char *replacement,
                                 BOOL *has_replaced);

enum { UTF8 = 65001, NANOSECONDS_PER_TICK = 100 };

// Others may still write, rename and delete it, as on any other system.
static int64_t open_wide(const WCHAR *path) {
  enum { READ_DATA = 0x120089, SHARE_ALL = 7, OPEN_EXISTING = 3 };
  return (int64_t)CreateFileW(path, READ_DATA, SHARE_ALL, NULL, OPEN_EXISTING,
                              0, 0);
}

// A path may have more than 260 characters only if it is full and starts with
// \\?\, or for a share with \\?\UNC.
int64_t system_open(const char *path) {
  enum { ROOM = 8 };
  WCHAR given[MAX_PATH], buffer[ROOM + MAX_PATH], *full = buffer + ROOM;
  if (!MultiByteToWideChar(UTF8, 0, path, -1, given, MAX_PATH) ||
      GetFullPathNameW(given, MAX_PATH, full, NULL) - 1 >= MAX_PATH - 1)
    return -1;
  bool has_drive = full[1] == ':',
       is_share = !has_drive && full[2] != '?' && full[2] != '.';
  const char *prefix = has_drive ? "\\\\?\\" : is_share ? "\\\\?\\UNC" : "";
  full -= has_drive ? 4 : is_share ? 6 : 0;
  for (int i = 0; prefix[i]; ++i)
    full[i] = (WCHAR)prefix[i];
  return open_wide(full);
}

void system_close(int64_t file) { CloseHandle(file); }

bool system_read(int64_t file, void *to, uint64_t bytes, uint64_t offset) {
  enum { PIECE = 1 << 30 };
  DWORD count = 0;
  for (uint64_t done = 0; done < bytes; done += count)
    if (!ReadFile(file, (char *)to + done,
                  bytes - done < PIECE ? (DWORD)(bytes - done) : PIECE, &count,
                  &(file_position){.offset = offset + done}) ||
        count == 0)
      return false;
  return true;
}

const char *system_map(int64_t file, uint64_t bytes) {
  enum { PAGE_READONLY = 2, FILE_MAP_READ = 4 };
  HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
  if (!mapping)
    return NULL;
  const char *memory = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, bytes);
  CloseHandle(mapping);
  return memory;
}

void system_unmap(const char *memory, uint64_t bytes) {
  (void)bytes;
  UnmapViewOfFile(memory);
}

// Windows counts from 1601.
static uint64_t in_nanoseconds(uint64_t ticks) {
  return (ticks - UINT64_C(116444736000000000)) * NANOSECONDS_PER_TICK;
}

bool system_stamp(int64_t file, file_stamp *stamp) {
  enum { FILE_BASIC_INFO = 0 };
  file_times times = {0};
  bool has_times =
      GetFileInformationByHandleEx(file, FILE_BASIC_INFO, &times, sizeof times);
  stamp->written = in_nanoseconds(times.written);
  // FAT has no time of change.
  stamp->changed =
      times.changed ? in_nanoseconds(times.changed) : stamp->written;
  return has_times && GetFileSizeEx(file, &stamp->size);
}

uint64_t system_file_time(void) {
  uint64_t ticks = 0;
  GetSystemTimeAsFileTime(&ticks);
  return in_nanoseconds(ticks);
}

// The places are the file that all links lead to, and the one that was loaded.
const char *system_path_beside_code(char buffer[MAX_PATH], const char *name,
                                    int32_t place) {
  enum { KEEP_COUNT = 2, FROM_ADDRESS = 4 };
  HANDLE module = 0;
  WCHAR path[MAX_PATH];
  if (place > 1 ||
      !GetModuleHandleExW(KEEP_COUNT | FROM_ADDRESS, &onnxc_program, &module) ||
      !GetModuleFileNameW(module, path, MAX_PATH))
    return place == 0 ? name : NULL;
  int64_t file = place == 0 ? open_wide(path) : -1;
  if (file >= 0) {
    GetFinalPathNameByHandleW(file, path, MAX_PATH, 0);
    system_close(file);
  }
  if (!WideCharToMultiByte(UTF8, 0, path, -1, buffer, MAX_PATH, NULL, NULL))
    return name;
  rename_last(buffer, buffer + MAX_PATH, name);
  return buffer;
}
