/* A QEMU plugin that counts how often each packet follows each other packet.
 *
 *   qemu-hexagon -plugin ./count.so,from=ADDRESS,to=ADDRESS,out=FILE PROGRAM
 *
 * Counting starts at the function at `from` and ends at the one at `to`. Each line of FILE holds
 * the address of a packet, the address of the packet that ran next, and a count. The program must
 * have one thread. Debian ships no plugin header, so the entry points used are declared here.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);
size_t qemu_plugin_tb_n_insns(const void *);
void *qemu_plugin_tb_get_insn(const void *, size_t);
uint64_t qemu_plugin_insn_vaddr(const void *);

int qemu_plugin_version = 1;

/* One way into a block: from the packet at `source`. */
typedef struct Edge {
  struct Edge *next;
  uint32_t source;
  unsigned long long count;
} Edge;

/* A run of packets that QEMU translates, and executes, as a whole. */
typedef struct Block {
  struct Block *next;
  Edge *edges;
  size_t length;
  uint32_t packets[];
} Block;

static Block *blocks;
static uint32_t from, to, previous;
static bool counting;
static FILE *out;

static void *allocate(size_t size) {
  void *memory = calloc(1, size);
  if (!memory) abort();
  return memory;
}

static void on_execute(unsigned cpu, void *data) {
  Block *block = data;
  counting = block->packets[0] == from || (counting && block->packets[0] != to);
  if (counting) {
    Edge *edge = block->edges;
    while (edge && edge->source != previous) edge = edge->next;
    if (!edge) {
      edge = allocate(sizeof *edge);
      *edge = (Edge){block->edges, previous, 0};
      block->edges = edge;
    }
    edge->count++;
  }
  previous = block->packets[block->length - 1];
}

/* To the plugin interface, one packet is one instruction. */
static void on_translate(uint64_t id, void *translation) {
  size_t length = qemu_plugin_tb_n_insns(translation);
  Block *block = allocate(sizeof *block + length * sizeof block->packets[0]);
  block->next = blocks, block->length = length, blocks = block;
  for (size_t i = 0; i < length; i++)
    block->packets[i] = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(translation, i));
  qemu_plugin_register_vcpu_tb_exec_cb(translation, on_execute, 0, block);
}

static void on_end(uint64_t id, void *data) {
  for (Block *block = blocks; block; block = block->next) {
    unsigned long long total = 0;
    for (Edge *edge = block->edges; edge; edge = edge->next) {
      fprintf(out, "%u %u %llu\n", edge->source, block->packets[0], edge->count);
      total += edge->count;
    }
    for (size_t i = 1; total && i < block->length; i++)
      fprintf(out, "%u %u %llu\n", block->packets[i - 1], block->packets[i], total);
  }
  if (fclose(out)) abort();
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
  char path[4096];
  if (argc != 3 || sscanf(argv[0], "from=%u", &from) != 1 || sscanf(argv[1], "to=%u", &to) != 1 ||
      sscanf(argv[2], "out=%4095[^\n]", path) != 1 || !(out = fopen(path, "w"))) {
    fputs("count: expected from=ADDRESS,to=ADDRESS,out=FILE, with a writable FILE\n", stderr);
    return 1;
  }
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
  qemu_plugin_register_atexit_cb(id, on_end, NULL);
  return 0;
}
