/* Starts a program on QEMU's bare MPS2 board. newlib's semihosting gives it files and an exit status. */
#include <stdint.h>
#include <stdlib.h>

void _start(void);

static void reset(void) {
    *(volatile uint32_t *)0xE000ED88U |= 0xFU << 20; /* CPACR: turns the FPU on */
    __asm__ volatile("dsb; isb");
    _start();
}

static void fault(void) { _Exit(4); }

/* The first entry is the top of the stack. */
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {(void (*)(void))0x20400000U, reset,
                                                                                   fault, fault};
