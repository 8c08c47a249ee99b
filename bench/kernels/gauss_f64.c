/* Solves a linear system in double precision, with partial pivoting. */
#include "kernel.h"

enum { N = 28 };
double matrix[N][N + 1], solution[N];
int order;

KERNEL void solve(double (*m)[N + 1], int n, double *x) {
  for (int k = 0; k < n; k++) {
    int pivot = k;
    for (int i = k + 1; i < n; i++)
      if (__builtin_fabs(m[i][k]) > __builtin_fabs(m[pivot][k])) pivot = i;
    for (int j = k; j <= n; j++) {
      double held = m[k][j];
      m[k][j] = m[pivot][j], m[pivot][j] = held;
    }
    for (int i = k + 1; i < n; i++) {
      double factor = m[i][k] / m[k][k];
      for (int j = k; j <= n; j++) m[i][j] -= factor * m[k][j];
    }
  }
  for (int i = n - 1; i >= 0; i--) {
    double rest = m[i][n];
    for (int j = i + 1; j < n; j++) rest -= m[i][j] * x[j];
    x[i] = rest / m[i][i];
  }
}

void setup(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j <= N; j++) matrix[i][j] = (int32_t)next_random() * 1e-9;
  order = opaque(N);
}
void run(void) { solve(matrix, order, solution); }
uint32_t check(void) { return digest(solution, sizeof solution); }
