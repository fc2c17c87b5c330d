// Makes a process see a CPU with AVX2 and nothing newer. Linux on x86-64, where /proc/cpuinfo lists cpuid_fault.
// Some libraries, ONNX Runtime among them, choose their kernels by CPUID and have no setting to limit that.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (*(unsigned short *)r[REG_RIP] != 0xa20f) {  // Not CPUID, so a real fault.
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = r[REG_RAX], part = r[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, part, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && part == 0) b &= ~0xdc230000, c &= ~0x5842, d &= ~0x3c0010c;  // AVX-512 and AMX.
    if (leaf == 7 && part == 1) a = d = 0;  // AVX-VNNI, bfloat16 and AVX10.
    r[REG_RAX] = a, r[REG_RBX] = b, r[REG_RCX] = c, r[REG_RDX] = d, r[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) {
        perror("This machine cannot trap CPUID");
        exit(1);
    }
}
