// What the files for Windows share. They need only kernel32, which is declared
// here rather than included, so that building an artifact needs no SDK.
// lib/Artifact/Platforms/Windows.cpp lists the same functions.

#pragma once

#include "System.h"

#define KERNEL32 __attribute__((dllimport))

typedef uintptr_t HANDLE;
typedef int32_t BOOL;
typedef uint32_t DWORD;
typedef uint16_t WCHAR;

KERNEL32 BOOL CloseHandle(HANDLE object);
