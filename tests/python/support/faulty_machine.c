/* Loaded with LD_PRELOAD, it gives a program the faults that files in the folder $FAULTS ask for:

     clock     The time of day is off by this many seconds.
     sync      Syncs fail for files whose names end as this one says.
     crash     The program is killed in place of its Nth sync or send, and this is N.
     nfs       Every folder seems to be on NFS.
     resolver  The host "redis.test" has the addresses listed after the first word, which is how
               many seconds it takes to say so. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <netdb.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
enum { kRoom = 512 };

static int read_fault(const char* name, char* text) {
  snprintf(text, kRoom, "%s/%s", getenv("FAULTS"), name);
  const int saved = errno;
  const int file = open(text, O_RDONLY);
  errno = saved;
  if (file < 0) return 0;
  const ssize_t size = read(file, text, kRoom - 1);
  text[size < 0 ? 0 : size] = 0;
  close(file);
  return 1;
}

int clock_gettime(clockid_t clock, struct timespec* time) {
  static __typeof__(&clock_gettime) real;
  if (!real) real = REAL(clock_gettime);
  char seconds[kRoom];
  const int is_off = clock == CLOCK_REALTIME && read_fault("clock", seconds);
  const int result = real(clock, time);
  if (is_off) time->tv_sec += atol(seconds);
  return result;
}

static void crash_if_due(void) {
  static atomic_long steps;
  char due[kRoom];
  if (read_fault("crash", due) && ++steps == atol(due)) raise(SIGKILL);
}

ssize_t send(int socket, const void* bytes, size_t size, int flags) {
  crash_if_due();
  return REAL(send)(socket, bytes, size, flags);
}

static int fails_to_sync(int file) {
  crash_if_due();
  char ending[kRoom], link[64], path[kRoom] = "";
  if (!read_fault("sync", ending)) return 0;
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  const ssize_t start = readlink(link, path, kRoom - 1) - strlen(ending);
  errno = EIO;
  return start >= 0 && strcmp(path + start, ending) == 0;
}

int fsync(int file) { return fails_to_sync(file) ? -1 : REAL(fsync)(file); }
int fdatasync(int file) { return fails_to_sync(file) ? -1 : REAL(fdatasync)(file); }

int statfs(const char* path, struct statfs* disk) {
  char unused[kRoom];
  const int result = REAL(statfs)(path, disk);
  if (read_fault("nfs", unused)) disk->f_type = NFS_SUPER_MAGIC;
  return result;
}

int getaddrinfo(const char* host, const char* port, const struct addrinfo* hints,
                struct addrinfo** found) {
  char words[kRoom], *rest;
  if (!host || strcmp(host, "redis.test") != 0) return REAL(getaddrinfo)(host, port, hints, found);
  if (!read_fault("resolver", words)) return EAI_NONAME;
  sleep(atoi(strtok_r(words, " ", &rest)));
  for (const char* address; (address = strtok_r(NULL, " ", &rest)); found = &(*found)->ai_next) {
    if (REAL(getaddrinfo)(address, port, hints, found) != 0) return EAI_FAIL;
  }
  return 0;
}
