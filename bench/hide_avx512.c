// Makes a process believe that the processor has only AVX2, whatever libraries it then loads. Linux
// can make the CPUID instruction fault, and the handler answers it without the later extensions.

#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

// In leaf 7: all of AVX-512 and AMX.
static const unsigned kHiddenEbx = 0xDC230000;
static const unsigned kHiddenEcx = 0x00005842;
static const unsigned kHiddenEdx = 0x03C0010C;

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer_cpuid(int number, siginfo_t* fault, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  const unsigned char* code = (const unsigned char*)registers[REG_RIP];
  if (fault->si_code != SI_KERNEL || code[0] != 0x0F || code[1] != 0xA2) {
    signal(number, SIG_DFL);  // A real fault, which now comes again.
    return;
  }
  const unsigned leaf = registers[REG_RAX];
  const unsigned subleaf = registers[REG_RCX];
  unsigned eax, ebx, ecx, edx;
  allow_cpuid(1);
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  allow_cpuid(0);
  if (leaf == 7 && subleaf == 0) {
    ebx &= ~kHiddenEbx;
    ecx &= ~kHiddenEcx;
    edx &= ~kHiddenEdx;
  } else if (leaf == 7) {
    eax = ebx = ecx = edx = 0;  // AVX-VNNI, BF16, AVX10 and the like.
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += 2;
}

// Returns whether it could. It holds for this thread and those that it starts.
int hide_avx512(void) {
  const struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
  return sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(0) == 0;
}
