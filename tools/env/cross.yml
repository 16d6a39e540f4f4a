# What the tests need to build and run programs for aarch64 and riscv64.
channels: [conda-forge]
dependencies:
  - qemu-execve-aarch64
  - sysroot_linux-aarch64=2.34
  - sysroot_linux-riscv64=2.39
