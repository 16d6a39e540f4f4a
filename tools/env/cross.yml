# What the tests need to build and run programs for aarch64.
channels: [conda-forge]
dependencies:
  - qemu-execve-aarch64
  - sysroot_linux-aarch64=2.34
