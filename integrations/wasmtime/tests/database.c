/* Adds a thousand rows to a database in a file, and prints what it then holds. */
#include <sqlite3.h>
#include <stdio.h>

static int print(void *unused, int count, char **values, char **names) {
  for (int i = 0; i < count; i++) puts(values[i]);
  return 0;
}

int main(int argc, char **argv) {
  sqlite3 *db;
  const char *sql = "create table if not exists t(n, square);"
                    "with recursive c(n) as (select 1 union all select n + 1 from c where n < 1000)"
                    "insert into t select n, n * n from c;"
                    "select count(*), sum(square) from t; pragma integrity_check;";
  if (sqlite3_open(argv[1], &db) || sqlite3_exec(db, sql, print, NULL, NULL)) {
    fprintf(stderr, "%s\n", sqlite3_errmsg(db));
    return 1;
  }
  return sqlite3_close(db);
}
