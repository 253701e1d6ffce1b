/* Learns when the program is about to use CUPTI itself, as torch.profiler does. CUPTI does not tell
 * that: it would refuse the program, or hand it perfrig's buffers. */
#include <execinfo.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "inject.h"

typedef int (*function)(void *, void *, void *, void *);

static void (*leave)(void);
static function reals[5];

/* None has more than four arguments. */
#define HOOK(number)                                                                               \
    static int hook##number(void *a, void *b, void *c, void *d)                                    \
    {                                                                                              \
        leave();                                                                                   \
        return reals[number](a, b, c, d);                                                          \
    }
HOOK(0) HOOK(1) HOOK(2) HOOK(3) HOOK(4)

static const function hooks[] = {hook0, hook1, hook2, hook3, hook4};
static const char *const names[] = {"cuptiSubscribe", "cuptiSubscribe_v2", "cuptiActivityRegisterCallbacks",
                                    "cuptiActivityEnable", "cuptiFinalize"};
enum { HOOKS = sizeof hooks / sizeof *hooks };
/* Those in CUPTI's table, by which dlsym and later bindings go. */
static ElfW(Sym) *symbols[HOOKS];

bool is_called_by_cupti(void)
{
    void *callers[64];
    Dl_info found;
    for (int at = backtrace(callers, 64); at-- > 0;)
        if (dladdr(callers[at], &found) && found.dli_fname && strstr(found.dli_fname, "/libcupti.so"))
            return true;
    return false;
}

/* It does nothing if the word is not the object's. The page keeps its protection. */
static void overwrite(const struct dl_phdr_info *object, uintptr_t *word, uintptr_t value)
{
    uintptr_t size = sysconf(_SC_PAGESIZE), page = (uintptr_t)word & -size;
    int access = 0, sealed = 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_LOAD && (uintptr_t)word >= start && (uintptr_t)word < end)
            access = PROT_READ | (part->p_flags & PF_W ? PROT_WRITE : 0) | (part->p_flags & PF_X ? PROT_EXEC : 0);
        if (part->p_type == PT_GNU_RELRO && start < page + size && page + size <= end)
            sealed = PROT_WRITE;
    }
    if (access && mprotect((void *)page, size, access | PROT_WRITE) == 0) {
        *word = value;
        mprotect((void *)page, size, access & ~sealed);
    }
}

static void redirect_slots(const struct dl_phdr_info *object, const ElfW(Dyn) *entry, int start_tag, int size_tag)
{
    uintptr_t start = 0, size = 0;
    for (; entry->d_tag != DT_NULL; entry++) {
        start = entry->d_tag == start_tag ? entry->d_un.d_ptr : start;
        size = entry->d_tag == size_tag ? entry->d_un.d_val : size;
    }
    /* The loader has not added the object's address to all. */
    const ElfW(Rela) *slots = (const void *)(start < object->dlpi_addr ? start + object->dlpi_addr : start);
    for (size_t at = 0; start && at < size / sizeof *slots; at++) {
        uintptr_t *slot = (uintptr_t *)(object->dlpi_addr + slots[at].r_offset);
        for (size_t hook = 0; ELF64_R_SYM(slots[at].r_info) && (uintptr_t)slot % 8 == 0 && hook < HOOKS; hook++)
            if (reals[hook] && *slot == (uintptr_t)reals[hook])
                overwrite(object, slot, (uintptr_t)hooks[hook]);
    }
}

static int redirect(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (size_t hook = 0; hook < HOOKS; hook++)
        if (symbols[hook])
            overwrite(object, &symbols[hook]->st_value, (uintptr_t)hooks[hook] - object->dlpi_addr);
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_DYNAMIC) {
            const ElfW(Dyn) *entries = (const void *)(object->dlpi_addr + part->p_vaddr);
            redirect_slots(object, entries, DT_JMPREL, DT_PLTRELSZ);
            redirect_slots(object, entries, DT_RELA, DT_RELASZ);
        }
    return 0;
}

void watch_for_rivals(void (*on_rival)(void))
{
    Dl_info found;
    leave = on_rival;
    for (size_t hook = 0; hook < HOOKS; hook++)
        if ((reals[hook] = dlsym(cupti.handle, names[hook])))
            dladdr1(reals[hook], &found, (void **)&symbols[hook], RTLD_DL_SYMENT);
    dl_iterate_phdr(redirect, NULL);
    dlerror();
}
