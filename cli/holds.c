#include "holds.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A device has a byte for each depth of runs inside runs. Byte 0 is the turn to choose. */
enum { MAX_DEPTH = 16, TURN = 0, TURN_TRIES = 4000, TURN_PAUSE_US = 500 };

/* Above the descriptors that shell scripts take for themselves. */
enum { LOWEST_DESCRIPTOR = 200 };

/* The choice must not depend on who asks. Debian's /run/lock is open to all, and Red Hat's is not.
 */
static void choose_path(const char *root, char path[PATH_MAX])
{
    struct stat about;
    snprintf(path, PATH_MAX, "%s/run/lock", root);
    bool is_open = stat(path, &about) == 0 && (about.st_mode & S_IWOTH);
    snprintf(path, PATH_MAX, "%s/%s/gpuvet.lock", root, is_open ? "run/lock" : "dev/shm");
}

/* In a sticky folder, O_CREAT is refused on another user's file even if that may be written. */
static int open_or_make(char *path)
{
    const int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK;
    int file = open(path, flags);
    if (file >= 0 || errno != ENOENT)
        return file;
    mode_t mask = umask(0);
    char *slash = strrchr(path, '/');
    *slash = '\0';
    mkdir(path, S_ISVTX | 0777); /* A captured tree has no /dev/shm. */
    *slash = '/';
    file = open(path, flags | O_CREAT | O_EXCL, 0666);
    umask(mask);
    return file < 0 && errno == EEXIST ? open(path, flags) : file;
}

int holds_open(const char *sysroot, bool to_hold)
{
    char path[PATH_MAX];
    choose_path(sysroot ? sysroot : "", path);
    int file = to_hold ? open_or_make(path) : open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0 && (to_hold || errno != ENOENT))
        complain(0,
                 "cannot open %s, through which runs keep off each other's GPUs: %s. Make it a "
                 "file that all users may write",
                 path, strerror(errno));
    int moved = file < 0 ? -1 : fcntl(file, F_DUPFD, LOWEST_DESCRIPTOR);
    if (moved < 0)
        return file;
    close(file);
    return moved;
}

static bool lock(int holds, short type, off_t start, off_t length)
{
    struct flock range = {.l_type = type, .l_start = start, .l_len = length};
    return fcntl(holds, F_SETLK, &range) == 0;
}

void holds_await_turn(int holds)
{
    for (int i = 0; i < TURN_TRIES && !lock(holds, F_WRLCK, TURN, 1); i++)
        usleep(TURN_PAUSE_US);
}

void holds_end_turn(int holds)
{
    lock(holds, F_UNLCK, TURN, 1);
}

void holds_drop_all(int holds)
{
    lock(holds, F_UNLCK, TURN + 1, 0);
}

static bool is_enclosing_run(int pid)
{
    const char *list = getenv(RUNS_VARIABLE);
    for (char *end; list && *list; list = end + (*end != '\0')) {
        if (strtol(list, &end, 10) == pid && pid > 0)
            return true;
    }
    return false;
}

/* The device's first byte that no enclosing run holds, with who does hold it. */
static off_t find_byte(int holds, const gpuvet_part *device, struct flock *holder)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    const char *name = text_or(device, "mig.uuid", text_or(device, "uuid", ""));
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    off_t first = (off_t)((hash >> 8) + 1) * MAX_DEPTH;
    for (off_t byte = first;; byte++) {
        *holder = (struct flock){.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
        fcntl(holds, F_GETLK, holder);
        if (holder->l_type == F_UNLCK || !is_enclosing_run(holder->l_pid) ||
            byte == first + MAX_DEPTH - 1)
            return byte;
    }
}

bool is_held(int holds, const gpuvet_part *device, int *pid)
{
    struct flock holder;
    find_byte(holds, device, &holder);
    *pid = holder.l_pid > 0 ? holder.l_pid : 0;
    return holder.l_type != F_UNLCK;
}

bool hold(int holds, const gpuvet_part *device)
{
    struct flock holder;
    return lock(holds, F_WRLCK, find_byte(holds, device, &holder), 1);
}
