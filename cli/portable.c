/* Debian's static expat calls this, which would tie the program to glibc 2.36 instead of 2.34. */
#include <sys/random.h>

void arc4random_buf(void *buffer, size_t size);

/* It only salts a hash table, so a failure may leave the buffer as it was. */
void arc4random_buf(void *buffer, size_t size)
{
    ssize_t got = getrandom(buffer, size, GRND_NONBLOCK);
    (void)got;
}
