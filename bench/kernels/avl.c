/* Inserts into a balanced tree, then looks every key up. */
#include "kernel.h"

typedef struct Node { struct Node *child[2]; uint32_t key; int8_t height; } Node;
Node nodes[1000];
uint32_t depths;
int count;

static int height(Node *n) { return n ? n->height : 0; }
static Node *measured(Node *n) {
  int left = height(n->child[0]), right = height(n->child[1]);
  n->height = 1 + (left > right ? left : right);
  return n;
}
static Node *lift(Node *n, int side) {
  Node *top = n->child[side];
  n->child[side] = top->child[!side], top->child[!side] = measured(n);
  return measured(top);
}

KERNEL Node *insert(Node *root, Node *n) {
  if (!root) return measured(n);
  int side = n->key > root->key;
  Node *below = root->child[side] = insert(root->child[side], n);
  if (below->height - height(root->child[!side]) < 2) return measured(root);
  if (height(below->child[!side]) > height(below->child[side])) root->child[side] = lift(below, !side);
  return lift(root, side);
}

KERNEL int depth(const Node *n, uint32_t key) {
  int steps = 0;
  for (; n && n->key != key; steps++) n = n->child[key > n->key];
  return steps;
}

void setup(void) {
  for (int i = 0; i < 1000; i++) nodes[i].key = next_random();
  count = opaque(1000);
}
void run(void) {
  Node *root = NULL;
  for (int i = 0; i < count; i++) root = insert(root, &nodes[i]);
  for (int i = 0; i < count; i++) depths = depths * 3 + depth(root, nodes[i].key);
}
uint32_t check(void) { return depths; }
