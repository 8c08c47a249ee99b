// Loads library.so far from this program, with only its data writable, and calls it.
#include "support.h"

__asm__(".section .rodata\n.p2align 3\nfile: .incbin \"library.so\"\n.text");
extern const unsigned char file[];

typedef struct { uint32_t type, offset, address, physical, file_size, size, flags, align; } Segment;
typedef struct { uint32_t name, value, size; uint8_t info, other; uint16_t section; } Symbol;
typedef struct { uint32_t offset, info, addend; } Relocation;

enum { PT_LOAD = 1, PT_DYNAMIC = 2, PF_X = 1, PF_W = 2, PAGE = 0x10000 };
enum { DT_PLTRELSZ = 2, DT_HASH = 4, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_JMPREL = 23 };
enum { GLOB_DAT = 33, JMP_SLOT, RELATIVE, DTPMOD = 44, DTPREL = 47 };
enum { HOST_MODULE = 1, LIBRARY_MODULE, HOST_THREAD_LOCAL = 24 };

static uintptr_t base;
static uint32_t dynamic[32];
static int host_array[4] = {1, 20, 300, 4000};
static int thread_blocks[3][16];

static int host_function(int x) { return 3 * x; }

static void *tls_get_addr(const uint32_t *index) {
    // A real one is an ordinary function, and may change any register that those may.
    __asm__ volatile("r1 = #-1; r2 = #-1; r3 = #-1; r4 = #-1; r5 = #-1" ::: "r1", "r2", "r3", "r4", "r5");
    return (char *)thread_blocks[index[0]] + index[1];
}

static int is_named(const Symbol *symbol, const char *name) {
    const char *text = (const char *)base + dynamic[DT_STRTAB] + symbol->name;
    while (*name && *text == *name) text++, name++;
    return *text == *name;
}

static const Symbol *symbol_at(uint32_t index) { return (Symbol *)(base + dynamic[DT_SYMTAB]) + index; }

static void *find(const char *name) {
    for (uint32_t i = 0; i < ((uint32_t *)(base + dynamic[DT_HASH]))[1]; i++)
        if (is_named(symbol_at(i), name)) return (void *)(base + symbol_at(i)->value);
    finish("a symbol is missing\n", 1);
    return 0;
}

static uintptr_t address_of(const Symbol *symbol) {
    if (symbol->section) return base + symbol->value;
    if (is_named(symbol, "host_array")) return (uintptr_t)host_array;
    if (is_named(symbol, "host_function")) return (uintptr_t)host_function;
    // `ld.lld` gives a thread-local symbol an entry in the PLT, which is never used.
    if (is_named(symbol, "foreign")) return 0;
    CHECK(is_named(symbol, "__tls_get_addr"));
    return (uintptr_t)tls_get_addr;
}

static void relocate(uint32_t start, uint32_t size) {
    for (Relocation *r = (void *)(base + start); size; size -= sizeof *r, r++) {
        const Symbol *symbol = symbol_at(r->info >> 8);
        int is_own = symbol->section || r->info >> 8 == 0;
        uint32_t *word = (uint32_t *)(base + r->offset);
        switch (r->info & 0xff) {
        case RELATIVE: *word = base + r->addend; break;
        case GLOB_DAT:
        case JMP_SLOT: *word = address_of(symbol) + r->addend; break;
        case DTPMOD: *word = is_own ? LIBRARY_MODULE : HOST_MODULE; break;
        case DTPREL: *word = (is_own ? symbol->value : HOST_THREAD_LOCAL) + r->addend; break;
        default: finish("an unexpected relocation\n", 1);
        }
    }
}

static void load(void) {
    base = sys(SYS_MMAP, 0x7abc0000, 16 * PAGE, 3, 0x22);
    const Segment *s = (const Segment *)(file + *(const uint32_t *)(file + 28));
    for (int left = file[44]; left; left--, s++) {
        if (s->type == PT_LOAD) memcpy((void *)(base + s->address), file + s->offset, s->file_size);
        if (s->type == PT_LOAD && !(s->flags & PF_W))
            CHECK(!sys(SYS_MPROTECT, (base + s->address) & -PAGE, PAGE, s->flags & PF_X ? 5 : 1, 0));
        if (s->type == PT_DYNAMIC)
            for (const uint32_t *tag = (const uint32_t *)(file + s->offset); *tag; tag += 2)
                if (*tag < 32) dynamic[*tag] = tag[1];
    }
    relocate(dynamic[DT_RELA], dynamic[DT_RELASZ]);
    relocate(dynamic[DT_JMPREL], dynamic[DT_PLTRELSZ]);
}

typedef int Function(int);
typedef void *Getter(void);

#ifdef THREAD_LOCAL
void test(void) {
    load();
    char *own = (char *)thread_blocks[LIBRARY_MODULE];
    int *host = (int *)((char *)thread_blocks[HOST_MODULE] + HOST_THREAD_LOCAL);
    CHECK(((Getter *)find("own_address"))() == own + ((uintptr_t)find("own") - base));
    CHECK(((Getter *)find("own_element"))() == own + ((uintptr_t)find("own") - base) + 4);
    CHECK(((Getter *)find("foreign_address"))() == host);
    CHECK(((Getter *)find("foreign_element"))() == host + 1);
    *host = 30;
    int (*mix)(int, int) = find("mix");
    CHECK(mix(5, 7) == 42 && mix(1, 2) == 38);
}
#else
void test(void) {
    load();
    Function *choose = find("choose");
    for (int i = 0; i < 7; i++) CHECK(choose(i) == (i < 6 ? (i + 1) * (i + 1) * 11 : -1));
    CHECK(((Function *)find("through_plt"))(5) == 3 * 5 + 300);
    CHECK(((Function *)find("tail_through_plt"))(5) == 15);
    CHECK(((Function *)find("colocated"))(2) == 1000 + 99 / 2);
    CHECK(*(int *)find("counter") == 1049);
    CHECK(((Getter *)find("import_address"))() == host_function);
    CHECK(((Getter *)find("own_address"))() == choose);
    void **table = find("table");
    CHECK(table[0] == choose && table[1] == find("counter"));
    CHECK(((double (*)(double))find("constants"))(2) == 2 * 1.2345678912345 + 9.87654321987);
}
#endif
