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
bool parseDimension(StringRef text, int64_t &value);

void addImportFlags(CLI::App &app, ImportOptions &options);
CLI::Option *addPluginFlag(CLI::App &app, Plugin &plugins);
void addCompileFlags(CLI::App &app, CompileFlags &flags);
void addRunFlags(CLI::App &app, RunFlags &flags);

} // namespace onnxc::cli
