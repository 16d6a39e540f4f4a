// The flags that several subcommands have.

#pragma once

#include "tools/onnxc/Commands.h"

#include <CLI/CLI.hpp>

namespace onnxc::cli {

/// A flag that can be repeated, each time with `NAME=VALUE`.
void addAssignments(CLI::App &app, const std::string &flag,
                    const std::string &form, const std::string &help,
                    std::function<bool(const std::string &, StringRef)> assign);
/// A flag whose value is one of a few words.
CLI::Option *addChoice(CLI::App &app, const std::string &flag,
                       const std::string &help,
                       const std::vector<std::string> &words);

void addImportFlags(CLI::App &app, ImportOptions &options);
void addPluginFlag(CLI::App &app, std::vector<std::string> &files);
void addCompileFlags(CLI::App &app, CompileOptions &options);
void addRunFlags(CLI::App &app, RunFlags &flags);

} // namespace onnxc::cli
