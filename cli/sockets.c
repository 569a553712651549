#include "sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum { BACKLOG = 128 };

bool socket_folder(const char *sysroot, size_t position, char folder[PATH_MAX])
{
    const char *own = position == 1 && !sysroot ? secure_getenv("XDG_RUNTIME_DIR") : NULL;
    if (position == 0)
        snprintf(folder, PATH_MAX, "%s/run/gpuvet", sysroot ? sysroot : "");
    else if (own && *own == '/')
        snprintf(folder, PATH_MAX, "%s/gpuvet", own);
    else
        return false;
    return true;
}

static bool make_address(const char *folder, const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    errno = ENAMETOOLONG;
    return (size_t)snprintf(address->sun_path, sizeof address->sun_path, "%s/%s", folder, name) <
           sizeof address->sun_path;
}

void socket_set_patience(int socket, double seconds)
{
    struct timeval patience = to_timeval(seconds + 1e-6); /* 0 would mean for ever. */
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

static bool is_trusted(int socket, const char *sysroot)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    char folder[PATH_MAX];
    struct stat about;
    return peer.uid == 0 || peer.uid == geteuid() ||
           (socket_folder(sysroot, 0, folder) && stat(folder, &about) == 0 &&
            about.st_uid == peer.uid);
}

int socket_connect(const char *sysroot, const char *name, double seconds)
{
    char folder[PATH_MAX];
    int error = ENOENT;
    for (size_t i = 0; socket_folder(sysroot, i, folder); i++) {
        struct sockaddr_un address;
        if (!make_address(folder, name, &address) || access(address.sun_path, F_OK) != 0)
            continue;
        int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (client < 0)
            return -1;
        socket_set_patience(client, seconds);
        bool connected = connect(client, (struct sockaddr *)&address, sizeof address) == 0;
        error = connected ? EPERM : errno;
        if (connected && is_trusted(client, sysroot))
            return client;
        close(client);
    }
    errno = error;
    return -1;
}

void socket_remove(const char *folder, const char *name)
{
    struct sockaddr_un address;
    if (*folder && make_address(folder, name, &address))
        unlink(address.sun_path);
}

int socket_listen(const char *folder, const char *name, mode_t mode, gid_t group)
{
    struct sockaddr_un address;
    socket_remove(folder, name);
    int server =
        make_address(folder, name, &address) ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (server < 0)
        return -1;
    if (bind(server, (struct sockaddr *)&address, sizeof address) == 0) {
        /* If the group cannot be had, its rights must not go to ours. */
        bool has_group = chown(address.sun_path, (uid_t)-1, group) == 0;
        if (chmod(address.sun_path, has_group || (mode & S_IWOTH) ? mode : mode & S_IRWXU) == 0 &&
            listen(server, BACKLOG) == 0)
            return server;
    }
    int error = errno;
    close(server);
    errno = error;
    return -1;
}

bool socket_greeting(char greeting[GREETING_SIZE])
{
    char pids[48] = "";
    bool known = readlink("/proc/self/ns/pid", pids, sizeof pids - 1) > 0;
    snprintf(greeting, GREETING_SIZE, "gpuvet %s %s ", gpuvet_version(), pids);
    return known;
}
