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
enum { HOOKS = sizeof hooks / sizeof *hooks, SUBSCRIBES = 1 << 0 | 1 << 1, REGISTERS = 1 << 2 };
/* Those in CUPTI's table, by which dlsym and later bindings go. */
static ElfW(Sym) *symbols[HOOKS];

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

static uintptr_t dynamic(const struct dl_phdr_info *object, int tag)
{
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        for (const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + part->p_vaddr);
             part->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    return 0;
}

/* The loader has not added the object's address to all. */
static const void *table(const struct dl_phdr_info *object, int tag)
{
    uintptr_t start = dynamic(object, tag);
    return (const void *)(start && start < object->dlpi_addr ? start + object->dlpi_addr : start);
}

/* Gives a bit for each hooked function that the object imports. Those that it has bound get their hooks. */
static unsigned visit_imports(const struct dl_phdr_info *object)
{
    static const int tags[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const ElfW(Sym) *own = table(object, DT_SYMTAB);
    const char *texts = table(object, DT_STRTAB);
    unsigned found = 0;
    for (size_t kind = 0; own && texts && kind < 2; kind++) {
        const ElfW(Rela) *entry = table(object, tags[kind][0]);
        for (size_t left = entry ? dynamic(object, tags[kind][1]) / sizeof *entry : 0; left > 0; left--, entry++) {
            const ElfW(Sym) *symbol = &own[ELF64_R_SYM(entry->r_info)];
            uintptr_t *slot = (uintptr_t *)(object->dlpi_addr + entry->r_offset);
            for (size_t hook = 0; symbol != own && !symbol->st_shndx && hook < HOOKS; hook++) {
                if (strcmp(texts + symbol->st_name, names[hook]))
                    continue;
                found |= 1 << hook;
                if (reals[hook] && *slot == (uintptr_t)reals[hook])
                    overwrite(object, slot, (uintptr_t)hooks[hook]);
            }
        }
    }
    return found;
}

/* A library that can subscribe does that first, as those of PyTorch and JAX do. */
static int may_not_subscribe(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    unsigned imports = visit_imports(object);
    return imports & REGISTERS && (!(imports & SUBSCRIBES) || !*object->dlpi_name);
}

bool may_use_cupti_already(void)
{
    void *callers[64];
    Dl_info found;
    for (int at = backtrace(callers, 64); at-- > 0;)
        if (dladdr(callers[at], &found) && found.dli_fname && strstr(found.dli_fname, "/libcupti.so"))
            return true;
    return dl_iterate_phdr(may_not_subscribe, NULL);
}

static int redirect(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (size_t hook = 0; hook < HOOKS; hook++)
        if (symbols[hook])
            overwrite(object, &symbols[hook]->st_value, (uintptr_t)hooks[hook] - object->dlpi_addr);
    visit_imports(object);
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
