/* Fills, indexes, queries and changes a small shop's database in memory. */
#include "kernel.h"
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const queries[] = {
    "CREATE INDEX by_customer ON orders(customer, day); CREATE INDEX by_name ON customers(name)",
    "SELECT count(*), sum(cents), avg(weight), min(note), max(note) FROM orders",
    "SELECT region, count(*), sum(cents) FROM orders JOIN customers ON customers.id = customer GROUP BY 1",
    "SELECT id, note FROM orders WHERE note LIKE '%packet%slot%' ORDER BY cents DESC, id LIMIT 20",
    "SELECT day % 7, count(DISTINCT customer), printf('%.3f', total(weight)) FROM orders GROUP BY 1",
    "SELECT name, (SELECT max(cents) FROM orders WHERE customer = customers.id) FROM customers ORDER BY name, id LIMIT 50",
    "SELECT id, rank() OVER (PARTITION BY customer ORDER BY cents) FROM orders WHERE customer < 8 ORDER BY id",
    "WITH RECURSIVE n(i, x) AS (SELECT 1, 1 UNION ALL SELECT i + 1, x * 48271 % 2147483647 FROM n WHERE i < 1000)"
    " SELECT sum(x), sum(x / i), length(group_concat(hex(i))) FROM n",
    "SELECT date('2020-01-01', '+' || day || ' days'), upper(substr(note, 3, 9)), json_object('cents', cents)"
    " FROM orders WHERE id % 100 = 0",
    "BEGIN; UPDATE orders SET cents = cents * 11 / 10, note = replace(note, 'the', 'a') WHERE day < 120; COMMIT",
    "BEGIN; DELETE FROM orders WHERE cents % 3 = 0; ROLLBACK",
    "DELETE FROM orders WHERE customer IN (SELECT id FROM customers WHERE region = 2)",
    "SELECT count(*), sum(cents), sum(length(note)) FROM orders",
    "PRAGMA integrity_check",
};

enum { CUSTOMERS = 300, ORDERS = 3000 };
static sqlite3 *db;
static sqlite3_str *report;
static uint8_t text[4096];
static uint32_t numbers[ORDERS];

static void expect(int status, int wanted) {
  if (status == wanted) return;
  fprintf(stderr, "status %d: %s\n", status, sqlite3_errmsg(db));
  exit(1);
}

static int add_row(void *unused, int columns, char **values, char **names) {
  for (int i = 0; i < columns; i++)
    sqlite3_str_appendf(report, "%s%c", values[i] ? values[i] : "NULL", i + 1 < columns ? '|' : '\n');
  return 0;
}

static void execute(const char *sql) { expect(sqlite3_exec(db, sql, add_row, NULL, NULL), SQLITE_OK); }

/* Runs `sql` once a row, with a random number as ?1 and some text as ?2. */
static void insert(const char *sql, int rows) {
  sqlite3_stmt *statement;
  expect(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK);
  for (int i = 0; i < rows; i++) {
    sqlite3_bind_int64(statement, 1, numbers[i]);
    sqlite3_bind_text(statement, 2, (char *)text + numbers[i] % 4000, 8 + numbers[i] % 41, SQLITE_STATIC);
    expect(sqlite3_step(statement), SQLITE_DONE);
    sqlite3_reset(statement);
  }
  sqlite3_finalize(statement);
}

void setup(void) {
  fill_text(text, sizeof text);
  fill_random(numbers, sizeof numbers);
}

void run(void) {
  expect(sqlite3_open(":memory:", &db), SQLITE_OK);
  report = sqlite3_str_new(NULL);
  execute("CREATE TABLE customers(id INTEGER PRIMARY KEY, region INTEGER, name TEXT);"
          "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, day INTEGER, cents INTEGER,"
          " weight REAL, note TEXT); BEGIN");
  insert("INSERT INTO customers VALUES (NULL, ?1 % 9, ?2)", CUSTOMERS);
  insert("INSERT INTO orders VALUES (NULL, ?1 % 300 + 1, (?1 >> 9) % 365, ?1 % 99991, ?1 % 1013 / 7.0, ?2)", ORDERS);
  execute("COMMIT");
  for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) execute(queries[i]);
  expect(sqlite3_close(db), SQLITE_OK);
}

uint32_t check(void) {
  fputs(sqlite3_str_value(report), stdout);
  return digest(sqlite3_str_value(report), sqlite3_str_length(report));
}
