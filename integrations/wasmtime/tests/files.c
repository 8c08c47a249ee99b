/* Uses WASI's files, variables and clocks. The folder "." is given, and holds a link "out" to its parent. */
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec time;
  assert(!clock_gettime(CLOCK_MONOTONIC, &time));
  return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void) {
  assert(!strcmp(getenv("GIVEN"), "a=b") && !getenv("PATH"));

  assert(!mkdir("folder", 0777));
  int file = open("folder/a", O_CREAT | O_RDWR, 0666);
  char text[8] = "";
  assert(write(file, "hello", 5) == 5 && pwrite(file, "J", 1, 0) == 1 && pread(file, text, 8, 0) == 5);
  assert(!strcmp(text, "Jello") && lseek(file, 0, SEEK_END) == 5 && !fsync(file));

  struct stat status;
  struct timespec times[2] = {{1000, 7}, {2000000000, 9000}};
  assert(!ftruncate(file, 5LL << 30) && !futimens(file, times) && !fstat(file, &status));
  assert(status.st_size == 5LL << 30 && S_ISREG(status.st_mode));
  assert(status.st_mtim.tv_sec == times[1].tv_sec && status.st_mtim.tv_nsec == times[1].tv_nsec);
  assert(!ftruncate(file, 4) && !close(file) && !fstat(0, &status));

  assert(!rename("folder/a", "kept") && !symlink("../kept", "folder/link") && !stat("folder/link", &status));
  assert(status.st_size == 4 && readlink("folder/link", text, sizeof text) == 7);
  DIR *folder = opendir("folder");
  int entries = 0;
  while (readdir(folder)) entries++;
  assert(entries == 3 && !closedir(folder) && !unlink("folder/link") && !rmdir("folder"));

  const char *outside[] = {"../secret", "out/secret", "/../secret", "./../secret"};
  for (int i = 0; i < 4; i++) assert(open(outside[i], O_RDONLY) < 0 && open(outside[i], O_WRONLY | O_CREAT, 0666) < 0);

  double before = now();
  assert(!nanosleep(&(struct timespec){0, 50000000}, NULL) && now() - before >= 0.05);
  puts("done");
}
