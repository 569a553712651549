/* Debian's static expat and libevent call these, which would need glibc 2.36 instead of 2.34. */
#include <stdint.h>
#include <sys/random.h>

void arc4random_buf(void *buffer, size_t size);
uint32_t arc4random(void);

/* They only salt a hash table, so a failure may leave the buffer as it was. */
void arc4random_buf(void *buffer, size_t size)
{
    ssize_t got = getrandom(buffer, size, GRND_NONBLOCK);
    (void)got;
}

uint32_t arc4random(void)
{
    uint32_t number = 0;
    arc4random_buf(&number, sizeof number);
    return number;
}
