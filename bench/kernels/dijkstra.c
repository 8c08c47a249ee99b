/* Shortest paths in a sparse graph, with a binary heap. */
#include "kernel.h"

enum { NODES = 600, DEGREE = 5 };
typedef struct { uint16_t to, weight; } Edge;
typedef struct { uint32_t distance, node; } Item;
Edge edges[NODES][DEGREE];
Item heap[NODES * DEGREE + 2];
uint32_t distances[NODES];

KERNEL void paths(Edge (*graph)[DEGREE], Item *queue, uint32_t *best) {
  int size = 1;
  queue[1] = (Item){0, 0}, best[0] = 0;
  while (size) {
    Item top = queue[1], last = queue[size--];
    int at = 1;
    for (int child; (child = 2 * at) <= size; at = child) {
      if (child < size && queue[child + 1].distance < queue[child].distance) child++;
      if (last.distance <= queue[child].distance) break;
      queue[at] = queue[child];
    }
    queue[at] = last;
    if (top.distance > best[top.node]) continue;
    for (Edge *e = graph[top.node]; e < graph[top.node] + DEGREE; e++) {
      uint32_t distance = top.distance + e->weight;
      if (distance >= best[e->to]) continue;
      best[e->to] = distance;
      for (at = ++size; at > 1 && queue[at / 2].distance > distance; at /= 2) queue[at] = queue[at / 2];
      queue[at] = (Item){distance, e->to};
    }
  }
}

void setup(void) {
  for (int i = 0; i < NODES; i++) {
    distances[i] = UINT32_MAX;
    for (int j = 0; j < DEGREE; j++) edges[i][j].to = next_random() % NODES, edges[i][j].weight = next_random() % 1000;
  }
}
void run(void) { paths(edges, heap, distances); }
uint32_t check(void) { return digest(distances, sizeof distances); }
