/* What 'perfrig instrument' links into each program and library: the hooks that the compiler calls.
 *
 * Under perfrig they lead to the runtime, which is loaded here. Otherwise each erases its call site.
 * Programs keep this code for years, so the variable, the symbol perfrig_attach_1 and struct hooks
 * never change. It needs nothing that an old C library lacks. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))

enum { REFUSED = -1, TRY_AGAIN = 0, ERASED = 1 };

/* All null until this module's constructors begin. 'stack' is the function's stack pointer. */
struct hooks {
    void (*fentry)(void);
    void (*freturn)(void);
    void (*enter)(void *function, void *stack, void *site);
    void (*leave)(void *function, void *stack, void *site);
    /* 'site' is the address to which a call of one of this module's hooks returns. */
    int (*erase)(void *site);
};

HIDDEN struct hooks perfrig_hooks;
/* What dlopen gave, if this module is measured. */
HIDDEN void *perfrig_runtime;

/* perfrig puts the text of --instrument-filter here when it links. */
__asm__(".pushsection .perfrig.filter,\"\",%progbits\n.popsection");

/* Weak, since a program may have its own. */
HIDDEN __attribute__((weak)) void __cyg_profile_func_enter(void *function, void *caller)
{
    void (*hook)(void *, void *, void *) = __atomic_load_n(&perfrig_hooks.enter, __ATOMIC_RELAXED);
    (void)caller;
    if (hook)
        hook(function, __builtin_dwarf_cfa(), __builtin_return_address(0));
}

HIDDEN __attribute__((weak)) void __cyg_profile_func_exit(void *function, void *caller)
{
    void (*hook)(void *, void *, void *) = __atomic_load_n(&perfrig_hooks.leave, __ATOMIC_RELAXED);
    (void)caller;
    if (hook)
        hook(function, __builtin_dwarf_cfa(), __builtin_return_address(0));
}

#if defined(__x86_64__)

HIDDEN void __fentry__(void);
HIDDEN void __return__(void);
HIDDEN void perfrig_erase_fentry(void);
HIDDEN void perfrig_do_nothing(void);

#define FUNCTION(name, body) \
    ".globl " name "\n.hidden " name "\n.type " name ",@function\n.p2align 4\n" name ":\n" \
    ".cfi_startproc\n" body ".cfi_endproc\n.size " name ",.-" name "\n"
#define FORWARD(offset) \
    "endbr64\ncmpq $0,perfrig_hooks+" offset "(%rip)\nje 1f\n" \
    "jmp *perfrig_hooks+" offset "(%rip)\n1: ret\n"
#define PUSH(reg) "push %" reg "\n.cfi_adjust_cfa_offset 8\n"
#define POP(reg) "pop %" reg "\n.cfi_adjust_cfa_offset -8\n"

/* Every register is live at these hooks. The C code that they reach uses no vector register. */
__asm__(".text\n"
        FUNCTION("__fentry__", FORWARD("0"))
        FUNCTION("__return__", FORWARD("8"))
        FUNCTION("perfrig_do_nothing", "endbr64\nret\n")
        FUNCTION("perfrig_erase_fentry", "endbr64\n"
                 PUSH("rax") PUSH("rcx") PUSH("rdx") PUSH("rsi") PUSH("rdi")
                 PUSH("r8") PUSH("r9") PUSH("r10") PUSH("r11")
                 "mov 72(%rsp),%rdx\ncall perfrig_erase_or_stop\n"
                 POP("r11") POP("r10") POP("r9") POP("r8")
                 POP("rdi") POP("rsi") POP("rdx") POP("rcx") POP("rax") "ret\n"));

typedef uint8_t unit;

static int is_hook(uintptr_t target)
{
    return target == (uintptr_t)__fentry__ || target == (uintptr_t)__return__ ||
           target == (uintptr_t)__cyg_profile_func_enter ||
           target == (uintptr_t)__cyg_profile_func_exit;
}

/* One byte turns the call into a 'test' of the same length, so no core can see it half done. */
static unit *plan(void *site, unit *erased)
{
    unit *end = site;
    int32_t distance;
    memcpy(&distance, end - 4, 4);
    uintptr_t target = (uintptr_t)end + distance;
    if ((end[-5] == 0xe8 || end[-5] == 0xa9) && is_hook(target)) {
        *erased = 0xa9;
        return end - 5;
    }
    if ((end[-6] == 0xff || end[-6] == 0x85) && end[-5] == 0x15 && is_hook(*(uintptr_t *)target)) {
        *erased = 0x85;
        return end - 6;
    }
    return NULL;
}

/* The C library's function may not be bound yet, and would set errno. */
static int protect(uintptr_t page, size_t size, long access)
{
    long result = 10; /* mprotect */
    __asm__ volatile("syscall" : "+a"(result) : "D"(page), "S"(size), "d"(access)
                     : "rcx", "r11", "memory");
    return result == 0;
}

static void publish(unit *changed) { (void)changed; }

#else

typedef uint32_t unit;

/* ARM and POWER both allow a branch to be replaced by a NOP while other cores run it. */
static unit *plan(void *site, unit *erased)
{
    unit *call = (unit *)site - 1;
#if defined(__aarch64__)
    int is_call = *call >> 26 == 0x25;
    intptr_t distance = (int32_t)(*call << 6) >> 4;
    *erased = 0xd503201f;
#elif defined(__powerpc64__)
    int is_call = (*call & 0xfc000003) == 0x48000001;
    intptr_t distance = (int32_t)((*call & ~3u) << 6) >> 6;
    *erased = 0x60000000;
#else
    int is_call = 0;
    intptr_t distance = 0;
    *erased = ~*call;
#endif
    /* POWER enters a function of the same module 8 bytes in. */
    uintptr_t target = (uintptr_t)call + distance;
    int is_hook = target - (uintptr_t)__cyg_profile_func_enter <= 8 ||
                  target - (uintptr_t)__cyg_profile_func_exit <= 8;
    return (is_call && is_hook) || *call == *erased ? call : NULL;
}

static int protect(uintptr_t page, size_t size, long access)
{
    int saved = errno, done = mprotect((void *)page, size, access) == 0;
    errno = saved;
    return done;
}

static void publish(unit *changed)
{
#if defined(__powerpc64__)
    __asm__ volatile("dcbst 0,%0\nsync\nicbi 0,%0\nsync\nisync" : : "r"(changed) : "memory");
#else
    __builtin___clear_cache((char *)changed, (char *)(changed + 1));
#endif
}

#endif

static size_t page_size;

static int erase(void *site)
{
    /* Never waited for: its holder may be the code that a signal handler has interrupted. */
    static char locked;
    unit erased, *place = plan(site, &erased);
    if (!place)
        return REFUSED;
    if (*place == erased)
        return ERASED;
    if (__atomic_test_and_set(&locked, __ATOMIC_ACQUIRE))
        return TRY_AGAIN;
    uintptr_t page = (uintptr_t)place & -page_size;
    int writable = protect(page, page_size, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (writable) {
        __atomic_store_n(place, erased, __ATOMIC_RELAXED);
        publish(place);
        protect(page, page_size, PROT_READ | PROT_EXEC);
    }
    __atomic_clear(&locked, __ATOMIC_RELEASE);
    return writable ? ERASED : REFUSED;
}

HIDDEN __attribute__((used)) void perfrig_erase_or_stop(void *function, void *stack, void *site)
{
    (void)function, (void)stack;
    if (erase(site) == REFUSED) {
        perfrig_hooks.enter = perfrig_hooks.leave = NULL;
#if defined(__x86_64__)
        /* Not null: another thread may be between its test and its jump. */
        perfrig_hooks.fentry = perfrig_hooks.freturn = perfrig_do_nothing;
#endif
    }
}

/* PERFRIG_RUNTIME is "LINK:WORD:...". The link leads to the runtime, and its target holds the word.
 * On another node, or after perfrig has ended, the same path can be any other process's file. */
static int attach(void)
{
#ifdef STATIC_PROGRAM
    return 0;
#else
    char link[256], target[256] = "";
    const char *setting = secure_getenv("PERFRIG_RUNTIME");
    if (!setting || strlen(setting) >= sizeof link)
        return 0;
    char *rest = strcpy(link, setting);
    strsep(&rest, ":");
    char *word = strsep(&rest, ":");
    if (!word || readlink(link, target, sizeof target - 1) < 0 || !strstr(target, word))
        return 0;
    void *runtime = dlopen(link, RTLD_NOW | RTLD_LOCAL);
    int (*start)(struct hooks *) = runtime ? dlsym(runtime, "perfrig_attach_1") : NULL;
    int attached = start && start(&perfrig_hooks);
    perfrig_runtime = attached ? runtime : NULL;
    dlerror();
    return attached;
#endif
}

static void begin(void)
{
    int saved = errno;
    page_size = getauxval(AT_PAGESZ);
    perfrig_hooks.erase = erase;
    if (!attach()) {
        perfrig_hooks.enter = perfrig_hooks.leave = perfrig_erase_or_stop;
#if defined(__x86_64__)
        perfrig_hooks.fentry = perfrig_hooks.freturn = perfrig_erase_fentry;
#endif
    }
    errno = saved;
}

/* Before the module's other constructors. */
__attribute__((used, section(".init_array.00001"))) static void (*first)(void) = begin;

/* Tells perfrig, from the file alone, that it is instrumented. */
__attribute__((used, aligned(4), section(".note.perfrig"))) static const struct {
    uint32_t name_size, content_size, type;
    char name[8];
} note = {8, 0, 1, "perfrig"};
