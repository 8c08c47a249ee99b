/* Merge sort of a linked list: recursion and pointer chasing. */
#include "kernel.h"

typedef struct Node { struct Node *next; int32_t key; } Node;
Node nodes[1500], *sorted;

KERNEL Node *sort(Node *list) {
  if (!list || !list->next) return list;
  Node *middle = list, *head, **tail = &head;
  for (Node *fast = list->next; fast && fast->next; fast = fast->next->next) middle = middle->next;
  Node *b = middle->next;
  middle->next = NULL;
  Node *a = sort(list);
  for (b = sort(b); a && b; tail = &(*tail)->next)
    if (a->key <= b->key) *tail = a, a = a->next;
    else *tail = b, b = b->next;
  *tail = a ? a : b;
  return head;
}

void setup(void) { for (int i = 0; i < 1500; i++) nodes[i] = (Node){i < 1499 ? &nodes[i + 1] : NULL, next_random()}; }
void run(void) { sorted = sort(nodes); }
uint32_t check(void) {
  uint32_t hash = 0;
  for (Node *n = sorted; n; n = n->next) hash = hash * 33 + n->key;
  return hash;
}
