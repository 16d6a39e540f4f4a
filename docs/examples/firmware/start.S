// Starts main on an MPS2 board, whose loader has filled its memory, and gives the result to a
// debugger or to qemu.

        .syntax unified
        .section .vectors, "a"
        .word stack_top, reset, fault, fault

        .text
        .globl reset
        .thumb_func
reset:  ldr r0, =0xe000ed88     // Switch the floating-point unit on, if there is one.
        mov r1, #0xf00000
        str r1, [r0]
        isb
        bl main
        ldr r1, =0x20026        // "The application has exited."
        cbz r0, stop

        .thumb_func
fault:  ldr r1, =0x20023        // "A run-time error."
stop:   mov r0, #0x18
        bkpt 0xab
