# What the tests need to build and run programs for aarch64, riscv64 and WebAssembly.
channels: [conda-forge]
dependencies:
  - nodejs>=22
  - typescript
  - qemu-execve-aarch64
  - sysroot_linux-aarch64=2.34
  - sysroot_linux-riscv64=2.39
