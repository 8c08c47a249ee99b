// Calls library.clif, with the data and the constructor that the test adds.
#include "phone.h"

static int host_array[4] = {1, 20, 300, 4000}, starts;
static int host_function(int x) { return 3 * x; }
static void start(void) { starts++; }

static uintptr_t import(const char *name) {
    if (is(name, "start")) return (uintptr_t)start;
    return is(name, "host_array") ? (uintptr_t)host_array : is(name, "host_function") ? (uintptr_t)host_function : 0;
}

typedef int Function(int);
typedef void *Getter(void);

static void run(void) {
    Function *choose = find("choose");
    for (int i = 0; i < 7; i++) CHECK(choose(i) == (i < 6 ? (i + 1) * (i + 1) * 11 : -1));
    CHECK(((Function *)find("through_plt"))(5) == 3 * 5 + 300);
    CHECK(((Function *)find("tail_through_plt"))(5) == 15);
    CHECK(((Function *)find("colocated"))(2) == 1000 + 99 / 2);
    CHECK(((Getter *)find("import_address"))() == host_function);
    CHECK(((Getter *)find("own_address"))() == choose);
    CHECK(((double (*)(double))find("constants"))(2) == 2 * 1.2345678912345 + 9.87654321987);
    void **table = find("table");
    CHECK(table[0] == choose && table[1] == (char *)find("zeros") + 8 && table[2] == host_array);
    CHECK(starts == 1 && ((int *)find("zeros"))[9999] == 0 && (uintptr_t)find("zeros") % 128 == 0);
}
