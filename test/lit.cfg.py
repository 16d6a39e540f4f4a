import os

import lit.formats

config.name = "onnxc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt"]
# The models in these folders are inputs of other tests.
config.excludes = ["Models", "Released", "Runtime"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join([*config.tool_folders, config.environment["PATH"]])
config.environment["ONNXC_VERIFY_EACH"] = "1"

# `%exits_with 3 COMMAND` is like `not COMMAND 2>&1`, but checks which status the command gives.
config.substitutions.append(("%exits_with", """sh -c '"$@" 2>&1; test $? = "$0"'"""))
