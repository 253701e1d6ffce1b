/* Finds the program's allocator, and wraps what that has beside malloc(), such as its own operator new.
 * To export those names would change which function a program without that allocator gets, so this
 * changes the address tables of the callers instead. */
#include <elf.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "heap.h"

#if defined __x86_64__
#define IS_ADDRESS_SLOT(type) (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT)
#elif defined __aarch64__
#define IS_ADDRESS_SLOT(type) (type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT)
#else
#define IS_ADDRESS_SLOT(type) (type == R_PPC64_JMP_SLOT)
#endif

/* The size is the first argument of these, and the block that of the others. */
#define ALLOCATING(X) \
    X(_Znwm) X(_Znam) X(_ZnwmRKSt9nothrow_t) X(_ZnamRKSt9nothrow_t) X(_ZnwmSt11align_val_t) \
    X(_ZnamSt11align_val_t) X(_ZnwmSt11align_val_tRKSt9nothrow_t) X(_ZnamSt11align_val_tRKSt9nothrow_t) \
    X(mallocx) X(mi_malloc) X(tc_malloc)
#define FREEING(X) \
    X(_ZdlPv) X(_ZdaPv) X(_ZdlPvm) X(_ZdaPvm) X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t) \
    X(_ZdlPvmSt11align_val_t) X(_ZdaPvmSt11align_val_t) X(_ZdlPvRKSt9nothrow_t) X(_ZdaPvRKSt9nothrow_t) \
    X(dallocx) X(sdallocx) X(rallocx) X(mi_free) X(mi_realloc) X(tc_free) X(tc_realloc) X(reallocarray) \
    X(free_sized) X(free_aligned_sized)

#define ALLOCATING_STUB(name) \
    static any_call *next_##name; \
    static void *stub_##name(uintptr_t size, uintptr_t second, uintptr_t third) \
    { \
        return is_due(size) ? allocate_sampled(size, second, third, &next_##name, size) \
                            : next_##name(size, second, third); \
    }
#define FREEING_STUB(name) \
    static any_call *next_##name; \
    static void *stub_##name(uintptr_t block, uintptr_t second, uintptr_t third) \
    { \
        return may_be_sampled(block) ? free_sampled(block, second, third, &next_##name) \
                                     : next_##name(block, second, third); \
    }
#define ROW(name) {#name, &next_##name, stub_##name},

ALLOCATING(ALLOCATING_STUB)
FREEING(FREEING_STUB)

static const struct extra {
    const char *name;
    any_call **next, *stub;
} extras[] = {ALLOCATING(ROW) FREEING(ROW)};

#define FOR_EACH_EXTRA(extra) for (const struct extra *extra = extras; extra < (&extras)[1]; extra++)

struct range {
    uintptr_t start, end;
};

/* The objects that were seen stay the first in the loader's list, until one is unloaded. */
struct progress {
    uint64_t seen, unloaded, at;
};

enum allocator allocator;
static struct range allocators_file;
static struct progress progress;

static int is_in(struct range range, uintptr_t address) { return range.start <= address && address < range.end; }

int is_in_allocator(uintptr_t address) { return is_in(allocators_file, address); }

/* From the first to the last of its segments of one type. */
static struct range range_of(const struct dl_phdr_info *object, unsigned type)
{
    struct range range = {0};
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == type) {
            range.start = range.end ? range.start : object->dlpi_addr + segment->p_vaddr;
            range.end = object->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        }
    return range;
}

static void write_slot(const struct dl_phdr_info *object, any_call **slot, any_call *stub)
{
    uintptr_t size = getauxval(AT_PAGESZ), page = (uintptr_t)slot & -size;
    struct range sealed = range_of(object, PT_GNU_RELRO);
    int is_sealed = is_in((struct range){sealed.start & -size, sealed.end & -size}, page);
    if (is_sealed && syscall(SYS_mprotect, page, size, PROT_READ | PROT_WRITE))
        return;
    *slot = stub;
    if (is_sealed)
        syscall(SYS_mprotect, page, size, PROT_READ);
}

static void wrap_extras(const struct dl_phdr_info *object)
{
    struct range own = range_of(object, PT_LOAD);
    uintptr_t values[DT_JMPREL + 1] = {0}, base = object->dlpi_addr;
    for (const ElfW(Dyn) *entry = (void *)range_of(object, PT_DYNAMIC).start; entry && entry->d_tag; entry++)
        if ((uint64_t)entry->d_tag <= DT_JMPREL)
            values[entry->d_tag] = entry->d_un.d_val;
    /* The loader adds the base to these, unless they are read-only. */
    base = is_in(own, values[DT_SYMTAB]) ? 0 : base;
    const ElfW(Sym) *symbols = (void *)(base + values[DT_SYMTAB]);
    const char *names = (void *)(base + values[DT_STRTAB]);
    const uintptr_t tables[][2] = {{values[DT_JMPREL], values[DT_PLTRELSZ]}, {values[DT_RELA], values[DT_RELASZ]}};
    for (int table = 0; table < 2; table++)
        for (size_t at = 0; at < tables[table][1] / sizeof(ElfW(Rela)); at++) {
            const ElfW(Rela) *entry = (ElfW(Rela) *)(base + tables[table][0]) + at;
            if (!IS_ADDRESS_SLOT(ELF64_R_TYPE(entry->r_info)))
                continue;
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
            any_call **slot = (void *)(object->dlpi_addr + entry->r_offset);
            int is_unbound = is_in(own, (uintptr_t)*slot) && (uintptr_t)*slot != object->dlpi_addr + symbol->st_value;
            if (!is_unbound && !is_in_allocator((uintptr_t)*slot))
                continue;
            FOR_EACH_EXTRA(extra)
                if (*extra->next && (is_unbound || *slot == *extra->next) && !strcmp(names + symbol->st_name, extra->name))
                    write_slot(object, slot, extra->stub);
        }
}

static int visit_new(struct dl_phdr_info *object, size_t size, void *unused)
{
    if (progress.unloaded != object->dlpi_subs)
        progress.seen = 0, progress.unloaded = object->dlpi_subs;
    if (progress.at++ < progress.seen)
        return 0;
    progress.seen = progress.at;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            mark_code(object->dlpi_addr + segment->p_vaddr, object->dlpi_addr + segment->p_vaddr + segment->p_memsz);
    if (allocators_file.end && !is_in_allocator(range_of(object, PT_LOAD).start))
        wrap_extras(object);
    return 0;
}

void watch_heap_of_new_files(void)
{
    progress.at = 0;
    if (samples_heap)
        dl_iterate_phdr(visit_new, NULL);
}

static int find_file(struct dl_phdr_info *object, size_t size, void *function)
{
    struct range range = range_of(object, PT_LOAD);
    if (!is_in(range, (uintptr_t)function))
        return 0;
    const char *slash = strrchr(object->dlpi_name, '/'), *name = slash ? slash + 1 : object->dlpi_name;
    allocator = !strncmp(name, "libc.so", 7) || !strncmp(name, "libc_malloc", 11) ? C_LIBRARY
                : strstr(name, "jemalloc")                                        ? JEMALLOC
                : strstr(name, "tcmalloc")                                        ? TCMALLOC
                : strstr(name, "mimalloc")                                        ? MIMALLOC
                                                                                  : OTHER_LIBRARY;
    if (allocator != C_LIBRARY)
        allocators_file = range;
    return 1;
}

/* A program that only takes the function's address has a symbol for it too. */
static int is_linked_in(void)
{
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    void *first = dlsym(RTLD_DEFAULT, "malloc");
    return first != own_malloc && dladdr1(first, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx != SHN_UNDEF;
}

void begin_heap(void)
{
    if (!table_of(HEAP))
        return;
    if (is_linked_in())
        allocator = LINKED;
    else
        dl_iterate_phdr(find_file, next_malloc());
    if (allocators_file.end) {
        FOR_EACH_EXTRA(extra) {
            void *function = dlsym(RTLD_DEFAULT, extra->name);
            *extra->next = is_in_allocator((uintptr_t)function) ? function : NULL;
        }
        dlerror();
    }
    samples_heap = 1;
    watch_heap_of_new_files();
    begin_heap_of_process();
}
