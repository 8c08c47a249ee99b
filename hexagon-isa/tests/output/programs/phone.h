// Loads library.so, and fails unless it has the shape of the libraries that Qualcomm ships.
#include "support.h"

__asm__(".section .rodata\n.p2align 3\nfile: .incbin \"library.so\"\n.text");
extern const unsigned char file[];

typedef struct { uint32_t type, offset, address, physical, file_size, size, flags, align; } Segment;
typedef struct { uint32_t name, value, size; uint8_t info, other; uint16_t section; } Symbol;
typedef struct { uint32_t offset, info, addend; } Relocation;

enum { PT_LOAD = 1, PT_DYNAMIC, PAGE = 0x1000, HOST_PAGE = 0x10000, STACK = 0x4000 };
enum { DT_PLTRELSZ = 2, DT_HASH = 4, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_SONAME = 14, DT_SYMBOLIC = 16 };
enum { DT_TEXTREL = 22, DT_JMPREL, DT_INIT_ARRAY = 25, DT_INIT_ARRAYSZ = 27, DT_HEXAGON_VER = 0x70000001 };
enum { GLOB_DAT = 33, JMP_SLOT, RELATIVE };

static uintptr_t base;
static uint32_t dynamic[32];

// The program gives the address of an import, or 0.
static uintptr_t import(const char *name);

static int is(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

static const Symbol *symbol_at(uint32_t index) { return (Symbol *)(base + dynamic[DT_SYMTAB]) + index; }
static const char *name_of(const Symbol *symbol) { return (char *)base + dynamic[DT_STRTAB] + symbol->name; }

// By way of the hash table.
static void *find(const char *name) {
    uint32_t hash = 0, *table = (uint32_t *)(base + dynamic[DT_HASH]);
    for (const char *c = name; *c; c++) hash = (hash << 4) + *c, hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    while (hash >= table[0]) hash -= table[0] << (__builtin_clz(table[0]) - __builtin_clz(hash / 2 | table[0]));
    for (uint32_t i = table[2 + hash]; i; i = table[2 + table[0] + i])
        if (symbol_at(i)->section && is(name_of(symbol_at(i)), name)) return (void *)(base + symbol_at(i)->value);
    return 0;
}

static void relocate(const Segment *data, uint32_t start, uint32_t size) {
    for (Relocation *r = (void *)(base + start); size; size -= sizeof *r, r++) {
        const Symbol *symbol = symbol_at(r->info >> 8);
        uint32_t type = r->info & 0xff, *word = (uint32_t *)(base + r->offset);
        CHECK(r->offset - data->address < data->size);
        CHECK(type == RELATIVE || (type == GLOB_DAT || type == JMP_SLOT) && r->addend == 0);
        *word = type == RELATIVE ? base + r->addend : symbol->section ? base + symbol->value : import(name_of(symbol));
        CHECK(*word);
    }
}

static void load(void) {
    const Segment *code = (const Segment *)(file + *(const uint32_t *)(file + 28)), *data = code + 1, *tags = code + 2;
    CHECK(file[4] == 1 && file[16] == 3 && file[18] == 164 && file[36] == 0x67 && file[44] == 3);
    CHECK(code->type == PT_LOAD && code->flags == 5 && data->type == PT_LOAD && data->flags == 6 && tags->type == PT_DYNAMIC);
    // QEMU's pages are larger, so the two segments meet at the edge of one.
    uintptr_t edge = sys(SYS_MMAP, 0x7abc0000, 16 * HOST_PAGE, 3, 0x22) + 8 * HOST_PAGE;
    base = edge - data->address;
    for (const Segment *s = code; s < tags; s++) {
        CHECK(s->align == PAGE && s->address % PAGE == 0 && s->offset % PAGE == 0);
        memcpy((void *)(base + s->address), file + s->offset, s->file_size);
    }
    CHECK(!sys(SYS_MPROTECT, edge - 8 * HOST_PAGE, 8 * HOST_PAGE, 5, 0));

    uint32_t version = 0, present = 0;
    for (const uint32_t *tag = (const uint32_t *)(base + tags->address); *tag; tag += 2) {
        CHECK(*tag < 32 || *tag == DT_HEXAGON_VER || *tag == 0x6ffffff9);
        if (*tag < 32) dynamic[*tag] = tag[1], present |= 1 << *tag;
        if (*tag == DT_HEXAGON_VER) version = tag[1];
    }
    CHECK(version == 3 && dynamic[DT_HASH] && dynamic[DT_SONAME] && !(present & 1 << DT_TEXTREL));
    relocate(data, dynamic[DT_RELA], dynamic[DT_RELASZ]);
    relocate(data, dynamic[DT_JMPREL], dynamic[DT_PLTRELSZ]);
    for (uint32_t i = 0; i < dynamic[DT_INIT_ARRAYSZ] / 4; i++) ((void (**)(void))(base + dynamic[DT_INIT_ARRAY]))[i]();
}

void call_on_stack(void (*function)(void), uintptr_t top);
__asm__("call_on_stack:\n{ allocframe(#0) }\n{ r29 = r1 }\n{ callr r0 }\n{ dealloc_return }");

static void run(void);

// `run` gets the stack of a FastRPC thread, above a page that is not mapped.
void test(void) {
    load();
    call_on_stack(run, sys(SYS_MMAP, 0x6abc0000, HOST_PAGE, 3, 0x22) + STACK);
}
